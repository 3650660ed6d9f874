package lease

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"time"

	"github.com/lockd/lockd/pkg/backend"
)

// witness does for a watched process what a client does for itself: renews, and stops it when it must stop.
type witness struct {
	m *Manager
	// id tells this witness's claim to interrupt from any other's.
	id string
	// holder is the lease as last read.
	holder holder
	// renewAt is when the next renewal is due, and lostAt when, without it, the lease is about to pass on.
	renewAt, lostAt     time.Time
	interrupted, killed bool
}

func (m *Manager) newWitness(h holder) *witness {
	w, now := &witness{m: m, id: rand.Text(), holder: h}, time.Now()
	if age := now.Sub(h.AcquiredAt); age >= 0 && age < time.Duration(h.TTL)/2 {
		w.noteRenewal(now.Add(-age))
	} else {
		w.noteRenewal(now)
		w.renewAt = now // adopted, with a pulse of unknown age
	}
	return w
}

func (w *witness) noteRenewal(sent time.Time) {
	ttl := time.Duration(w.holder.TTL)
	w.renewAt, w.lostAt = sent.Add(ttl/2), sent.Add(ttl/10*9)
}

// tend is the witness's duty.
func (w *witness) tend(life context.Context) (pause time.Duration, over bool) {
	if reached(w.holder.Deadline, time.Now()) {
		w.kill("it reached its timeout")
	}
	// A store that hangs must not carry the run past the moment at which it has to be stopped.
	began := time.Now()
	limit := earliest(w.lostAt, w.holder.Deadline).Sub(began)
	if limit <= 0 {
		limit = storeTimeout
	}
	ctx, cancel := context.WithTimeout(life, min(limit, storeTimeout))
	defer cancel()
	if renewErr := w.renewIfDue(ctx); renewErr != nil && !isGone(renewErr) {
		// If this daemon was paused during the call, the store deserves one more try.
		overslept := time.Since(began) > limit+time.Duration(w.holder.TTL)/10
		if life.Err() == nil && reached(w.lostAt, time.Now()) && !overslept {
			w.lose(life, "its lease could not be renewed: "+renewErr.Error())
		}
		return min(time.Duration(w.holder.TTL)/30, time.Second), false
	}
	// Nor may it delay the next renewal.
	ctx, cancel = context.WithDeadline(ctx, w.renewAt)
	defer cancel()
	s, err := w.m.read(ctx, w.holder.Name)
	if err != nil {
		return min(retryPause, time.Until(w.next())), false
	}
	h := s.holderByID(w.holder.ID)
	if h == nil {
		return retryPause, w.wrapUp(ctx, s) == nil
	}
	if w.holder = *h; h.Stop != nil && !w.interrupt(ctx, "it was asked to stop", false) {
		return min(retryPause, time.Until(w.next())), false
	}
	return time.Until(w.next()), false
}

func (w *witness) next() time.Time {
	if w.killed {
		return w.renewAt
	}
	return earliest(w.renewAt, w.holder.Deadline)
}

func isGone(err error) bool {
	_, gone := errors.AsType[*GoneError](err)
	return gone
}

func (w *witness) renewIfDue(ctx context.Context) error {
	sent := time.Now()
	if sent.Before(w.renewAt) {
		return nil
	}
	var err error
	if w.m.liveness(w.holder.Process) == Alive {
		// One call that hangs must leave time for another.
		ctx, cancel := context.WithTimeout(ctx, max(time.Duration(w.holder.TTL)/10, 500*time.Millisecond))
		defer cancel()
		_, err = w.m.renew(ctx, w.holder.Name, w.holder.Secret)
	}
	if err == nil || isGone(err) {
		w.noteRenewal(sent)
	}
	return err
}

// wrapUp stops a process whose lease has ended without its consent.
func (w *witness) wrapUp(ctx context.Context, s *snapshot) error {
	past, err := w.m.spent(ctx, s, w.holder.Secret)
	if err == nil && past != nil && (past.End == EndRevoked || past.End == EndExpired) {
		w.lose(ctx, "its lease has ended: "+string(past.End))
	}
	return err
}

func (w *witness) lose(ctx context.Context, why string) {
	if w.m.options.Policy(w.holder.Name).OnLoss.Value == LossKill {
		w.kill(why)
		return
	}
	ctx, cancel := context.WithTimeout(ctx, retryPause)
	defer cancel()
	w.interrupt(ctx, why, true)
}

// interrupt sends the process its one interrupt, since Terraform aborts on a second, and reports whether that is
// done. A claim in the store keeps a restarted or second daemon from sending another; urgent does without it.
func (w *witness) interrupt(ctx context.Context, why string, urgent bool) bool {
	if w.interrupted || w.m.liveness(w.holder.Process) != Alive {
		return true
	}
	mine, err := w.claimInterrupt(ctx)
	if err != nil && !urgent {
		return false
	}
	if w.interrupted = true; mine || err != nil {
		w.report("interrupting a run", why, w.m.options.Processes.Interrupt(w.holder.Process))
	}
	return true
}

func (w *witness) claimInterrupt(ctx context.Context) (mine bool, err error) {
	key := signalPrefix + w.holder.ID
	claim := backend.Put{Key: key, Value: []byte(w.id), TTL: MaxTTL}
	_, err = w.m.store.Commit(ctx, backend.Txn{If: []backend.Condition{{Key: key}}, Puts: []backend.Put{claim}})
	if !errors.Is(err, backend.ErrConflict) {
		return err == nil, err
	}
	items, err := w.m.get(ctx, key)
	return err == nil && string(items[0].Value) == w.id, err
}

func (w *witness) kill(why string) {
	if !w.killed && w.m.liveness(w.holder.Process) == Alive {
		w.report("killing a run", why, w.m.options.Processes.Kill(w.holder.Process))
	}
	w.killed = true
}

func (w *witness) report(action, why string, err error) {
	w.m.log(slog.LevelWarn, action, w.holder.Lease, slog.String("because", why))
	if err != nil {
		w.m.log(slog.LevelError, action+" failed", w.holder.Lease, slog.String("error", err.Error()))
	}
}

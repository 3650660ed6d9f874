package lease

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/lease/internal/background"
	"github.com/lockd/lockd/pkg/lease/internal/storekey"
)

// holderMonitor does for a watched process what a client does for itself: it renews the lease, and stops the process
// when the lease is lost, cancelled or past its deadline.
type holderMonitor struct {
	*monitor
	// id is what this monitor writes when it claims the right to interrupt the process.
	id string
	// holder is the lease as last read.
	holder holder
	// renewAt is when the next renewal is due.
	renewAt time.Time
	// giveUpAt is when the process is stopped if no renewal has succeeded, shortly before the lease can pass on.
	giveUpAt            time.Time
	interrupted, killed bool
}

func newHolderMonitor(parent *monitor, h holder) *holderMonitor {
	m := &holderMonitor{monitor: parent, id: rand.Text(), holder: h}
	now := time.Now()
	age := now.Sub(h.AcquiredAt)
	if age >= 0 && age < m.ttl()/2 {
		m.scheduleFrom(now.Add(-age))
		return m
	}
	// The lease is older than this monitor, which cannot tell when it was last renewed. So it renews at once.
	m.scheduleFrom(now)
	m.renewAt = now
	return m
}

func (m *holderMonitor) ttl() time.Duration { return time.Duration(m.holder.TTL) }

// scheduleFrom sets the times that follow from a renewal, or a grant, at the given moment.
func (m *holderMonitor) scheduleFrom(renewed time.Time) {
	m.renewAt = renewed.Add(m.ttl() / 2)
	m.giveUpAt = renewed.Add(m.ttl() / 10 * 9)
}

// check is the [check] of a holder's process.
func (m *holderMonitor) check(loopCtx context.Context) (delay time.Duration, done bool) {
	if reached(m.holder.Deadline, time.Now()) {
		m.kill("it reached its timeout")
	}

	// A store that hangs must not delay this check past the moment at which the process has to be stopped.
	began := time.Now()
	limit := earliest(m.giveUpAt, m.holder.Deadline).Sub(began)
	if limit <= 0 {
		limit = storeTimeout
	}
	ctx, cancel := context.WithTimeout(loopCtx, min(limit, storeTimeout))
	defer cancel()
	err := m.renewIfDue(ctx)
	if err != nil && !isGone(err) {
		// If this daemon was itself paused during the call, the store may be fine, so it gets one more try.
		wasPaused := time.Since(began) > limit+m.ttl()/10
		if loopCtx.Err() == nil && reached(m.giveUpAt, time.Now()) && !wasPaused {
			m.stopAfterLoss(loopCtx, "its lease could not be renewed: "+err.Error())
		}
		return min(m.ttl()/30, time.Second), false
	}

	// Nor must a store that hangs delay the next renewal.
	ctx, cancel = context.WithDeadline(ctx, m.renewAt)
	defer cancel()
	return m.followRecord(ctx)
}

// followRecord reads the lease, and stops the process if the lease has been taken from it or it is asked to stop.
func (m *holderMonitor) followRecord(ctx context.Context) (delay time.Duration, done bool) {
	s, err := m.committer.read(ctx, m.holder.Name)
	if err != nil {
		return min(background.RetryPause, m.untilNextCheck()), false
	}
	h := s.holderByID(m.holder.ID)
	if h == nil {
		err = m.stopIfLost(ctx, s)
		return background.RetryPause, err == nil
	}
	m.holder = *h
	if h.Stop != nil {
		err = m.interrupt(ctx, "it was asked to stop")
	}
	if err != nil {
		return min(background.RetryPause, m.untilNextCheck()), false
	}
	return m.untilNextCheck(), false
}

func (m *holderMonitor) untilNextCheck() time.Duration {
	if m.killed {
		return time.Until(m.renewAt)
	}
	return time.Until(earliest(m.renewAt, m.holder.Deadline))
}

func isGone(err error) bool {
	_, gone := errors.AsType[*GoneError](err)
	return gone
}

func (m *holderMonitor) alive() bool { return m.probe.liveness(m.holder.Process) == Alive }

func (m *holderMonitor) renewIfDue(ctx context.Context) (err error) {
	sent := time.Now()
	if sent.Before(m.renewAt) {
		return nil
	}
	if m.alive() {
		// One call that hangs must leave time for another.
		ctx, cancel := context.WithTimeout(ctx, max(m.ttl()/10, 500*time.Millisecond))
		defer cancel()
		_, err = m.renewer.renew(ctx, m.holder.Name, m.holder.Secret)
	}
	if err == nil || isGone(err) {
		m.scheduleFrom(sent)
	}
	return err
}

// stopIfLost is for a lease that has ended. It stops the process if the lease was revoked or has expired.
func (m *holderMonitor) stopIfLost(ctx context.Context, s *snapshot) error {
	ended, err := m.history.findBySecret(ctx, &s.change, m.holder.Secret)
	if err != nil || ended == nil {
		return err
	}
	if ended.End == EndRevoked || ended.End == EndExpired {
		m.stopAfterLoss(ctx, "its lease has ended: "+string(ended.End))
	}
	return nil
}

// stopAfterLoss stops the process as [Policy.OnLoss] says.
func (m *holderMonitor) stopAfterLoss(ctx context.Context, why string) {
	if m.policy(m.holder.Name).OnLoss.Value == LossKill {
		m.kill(why)
		return
	}
	ctx, cancel := context.WithTimeout(ctx, background.RetryPause)
	defer cancel()
	err := m.interrupt(ctx, why)
	if err != nil {
		// A run that has lost its lease cannot wait for the store, so it is interrupted without the claim.
		m.interrupted = true
		m.sendInterrupt(why)
	}
}

// interrupt sends the process at most one interrupt, since Terraform aborts on a second. It first claims the right
// in the store, so that a restarted or a second daemon does not send another. After an error it has sent nothing.
func (m *holderMonitor) interrupt(ctx context.Context, why string) error {
	if m.interrupted || !m.alive() {
		return nil
	}
	claimed, err := m.claimInterrupt(ctx)
	if err != nil {
		return err
	}
	m.interrupted = true
	if claimed {
		m.sendInterrupt(why)
	}
	return nil
}

// claimInterrupt reports whether this monitor is the one that may interrupt the process.
func (m *holderMonitor) claimInterrupt(ctx context.Context) (claimed bool, err error) {
	key := storekey.Interrupt(m.holder.ID)
	_, err = m.rawStore.Commit(ctx, backend.Txn{
		If:   []backend.Condition{{Key: key}},
		Puts: []backend.Put{{Key: key, Value: []byte(m.id), TTL: MaxTTL}},
	})
	if !errors.Is(err, backend.ErrConflict) {
		return err == nil, err
	}
	// The key may be from this monitor's own earlier commit, whose answer was lost.
	items, err := m.store.Get(ctx, key)
	if err != nil {
		return false, err
	}
	return string(items[0].Value) == m.id, nil
}

func (m *holderMonitor) sendInterrupt(why string) {
	err := m.processes.Interrupt(m.holder.Process)
	m.reporter.signalled(m.holder.Lease, "interrupting a run", why, err)
}

func (m *holderMonitor) kill(why string) {
	if !m.killed && m.alive() {
		err := m.processes.Kill(m.holder.Process)
		m.reporter.signalled(m.holder.Lease, "killing a run", why, err)
	}
	m.killed = true
}

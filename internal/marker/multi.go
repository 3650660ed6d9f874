package marker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"sync"

	"github.com/lockd/lockd/internal/leaser"
)

// multiLock is the locks of a backend that keeps more than one for a state. Other runs may use only one of them, so
// each is judged, renewed and noted on its own.
type multiLock []*Marker

// Take holds all or none. The order is Terraform's, so that two runs cannot each hold one.
func (locks multiLock) Take(ctx context.Context, h leaser.Holder) (leaser.Session, error) {
	var held multiSession
	for _, l := range locks {
		s, err := l.take(ctx, h)
		if err != nil {
			held.undo(ctx, h)
			return nil, err
		}
		held = append(held, s)
	}
	return held, nil
}

func (locks multiLock) Resume(h leaser.Holder, saved []byte) leaser.Session {
	var parts []json.RawMessage
	_ = json.Unmarshal(saved, &parts) // each session can do without its part
	parts = append(parts, make([]json.RawMessage, len(locks))...)
	var held multiSession
	for i, l := range locks {
		held = append(held, l.resume(h, parts[i]))
	}
	return held
}

type multiSession []*session

func (held multiSession) undo(ctx context.Context, h leaser.Holder) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), undoTimeout)
	defer cancel()
	err := held.Release(ctx, leaser.Ending{})
	if err != nil && !errors.Is(err, leaser.ErrLost) {
		say(h, "%v", err)
	}
}

func (held multiSession) Grant() leaser.Grant {
	var notes []noteResult
	for _, s := range held {
		notes = append(notes, s.noteRead)
	}
	return leaser.Grant{Previous: previous(notes...)}
}

func (multiSession) Started(int) {}

// Status is that of the worst part. It is refused only if all parts are, since the tool may otherwise be able to write.
func (held multiSession) Status() leaser.LockStatus {
	all := leaser.LockStatus{Refused: true}
	var parts []json.RawMessage
	for i, s := range held {
		one := s.Status()
		if i == 0 || one.SafeUntil.Before(all.SafeUntil) {
			all.SafeUntil = one.SafeUntil
		}
		all.RenewErr = cmp.Or(all.RenewErr, one.RenewErr)
		all.Lost = cmp.Or(all.Lost, one.Lost)
		all.Refused = all.Refused && one.Refused
		parts = append(parts, one.Saved)
	}
	all.Saved, _ = json.Marshal(parts) // each part is JSON
	return all
}

func (held multiSession) Release(ctx context.Context, ending leaser.Ending) error {
	if held.Status().Lost != nil {
		ending.Applied = false
	}
	results := make([]error, len(held))
	var calls sync.WaitGroup
	for i, s := range held {
		calls.Go(func() { results[i] = s.Release(ctx, ending) })
	}
	calls.Wait()
	return errors.Join(results...)
}

package pulumi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"

	"github.com/lockd/lockd/internal/leaser"
)

// pair is the locks of the two stacks of a `state move`, in the order of their names.
type pair struct{ first, second *lock }

// withoutLease is the holder of the second lock. Its lease is on the first one's name, and says nothing of the second.
func withoutLease(h leaser.Holder) leaser.Holder {
	h.Lease, h.Daemon = leaser.LeaseID{}, nil
	return h
}

// Take implements [leaser.Lock].
func (p pair) Take(ctx context.Context, h leaser.Holder) (leaser.Session, error) {
	first, err := p.first.Take(ctx, h)
	if err != nil {
		return nil, err
	}
	second, err := p.second.Take(ctx, withoutLease(h))
	if err != nil {
		undo(ctx, first)
		return nil, err
	}
	return pairSession{first.(*session), second.(*session)}, nil
}

// Resume implements [leaser.Lock].
func (p pair) Resume(h leaser.Holder, saved []byte) leaser.Session {
	var each [2][]byte
	_ = json.Unmarshal(saved, &each) // it is nil if the keeper died at once
	return pairSession{p.first.Resume(h, each[0]).(*session), p.second.Resume(withoutLease(h), each[1]).(*session)}
}

type pairSession struct{ first, second *session }

func (p pairSession) Grant() leaser.Grant {
	return leaser.Grant{Previous: cmp.Or(p.first.Grant().Previous, p.second.Grant().Previous)}
}

func (p pairSession) Status() leaser.LockStatus {
	first, second := p.first.Status(), p.second.Status()
	worse := first
	if second.SafeUntil.Before(first.SafeUntil) {
		worse = second
	}
	worse.Lost = cmp.Or(first.Lost, second.Lost)
	worse.Saved, _ = json.Marshal([2][]byte{first.Saved, second.Saved}) // plain data
	return worse
}

func (p pairSession) Started(pid int) {
	p.first.Started(pid)
	p.second.Started(pid)
}

func (p pairSession) Abandoned(ctx context.Context) bool {
	abandoned := p.first.Abandoned(ctx)
	if abandoned {
		return true
	}
	return p.second.Abandoned(ctx)
}

func (p pairSession) Release(ctx context.Context, ending leaser.Ending) error {
	return errors.Join(p.second.Release(ctx, ending), p.first.Release(ctx, ending))
}

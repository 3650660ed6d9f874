package leaser

import (
	"context"
	"errors"
)

// WithOptional returns a lock that also takes second, if that can be had at once. It is for a migration, in which the
// tool locks two states for itself and says what is wrong with either. first may be nil. Only first is resumed.
func WithOptional(first, second Lock) Lock { return pair{first, second} }

type pair struct {
	Lock
	second Lock
}

func (p pair) Take(ctx context.Context, holder Holder) (Session, error) {
	first := Session(noSession{})
	if p.Lock != nil {
		var err error
		first, err = p.Lock.Take(ctx, holder)
		if err != nil {
			return nil, err
		}
	}
	// The lease is the first state's, and proves nothing about the second.
	holder.Lease, holder.Daemon = LeaseID{}, nil
	second, err := p.second.Take(ctx, holder)
	if err != nil {
		second = noSession{}
	}
	return pairSession{first, second}, nil
}

func (p pair) Resume(holder Holder, saved []byte) Session {
	if p.Lock == nil {
		return noSession{}
	}
	return p.Lock.Resume(holder, saved)
}

type pairSession struct {
	Session
	second Session
}

func (s pairSession) Started(pid int) {
	s.Session.Started(pid)
	s.second.Started(pid)
}

func (s pairSession) Release(ctx context.Context, ending Ending) error {
	return errors.Join(s.second.Release(ctx, Ending{}), s.Session.Release(ctx, ending))
}

// noSession holds nothing.
type noSession struct{}

func (noSession) Grant() Grant                          { return Grant{} }
func (noSession) Status() LockStatus                    { return LockStatus{} }
func (noSession) Started(int)                           {}
func (noSession) Release(context.Context, Ending) error { return nil }

// Package namelock is a mutex for each name, taken in order of arrival.
//
// It only keeps a daemon's own commits from conflicting with each other. Safety does not depend on it: that comes
// from the conditions of each commit.
package namelock

import (
	"context"
	"sync"
)

// Locks holds the mutexes of the names that are in use. The zero value works.
type Locks struct {
	mu     sync.Mutex
	byName map[string]*mutex
}

type mutex struct {
	// held is full while a call holds the mutex.
	held chan struct{}
	// users counts the holder and the calls that wait.
	users int
	// failure is cancelled, by failWaiters, when a holder's call to the store has timed out.
	failure     context.Context
	failWaiters context.CancelCauseFunc
}

// Lock waits for the mutex of name.
//
// If unlock is given an error, the calls that are waiting at that moment fail with it. Pass the store's timeout, so
// that they do not each wait as long again, and nil otherwise.
func (l *Locks) Lock(ctx context.Context, name string) (unlock func(timeout error), err error) {
	m, failure := l.join(name)
	select {
	case m.held <- struct{}{}:
		return func(timeout error) {
			l.leave(name, m, timeout)
			<-m.held
		}, nil
	case <-failure.Done():
		err = context.Cause(failure)
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	l.leave(name, m, nil)
	return nil, err
}

func (l *Locks) join(name string) (m *mutex, failure context.Context) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byName == nil {
		l.byName = map[string]*mutex{}
	}
	m = l.byName[name]
	if m == nil {
		m = &mutex{held: make(chan struct{}, 1)}
		l.byName[name] = m
	}
	m.users++
	// A timeout from before this call arrived must not fail it.
	if m.failure == nil || m.failure.Err() != nil {
		m.failure, m.failWaiters = context.WithCancelCause(context.Background())
	}
	return m, m.failure
}

func (l *Locks) leave(name string, m *mutex, timeout error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if timeout != nil {
		m.failWaiters(timeout)
	}
	m.users--
	if m.users == 0 {
		delete(l.byName, name)
	}
}

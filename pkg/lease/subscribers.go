package lease

import (
	"sync"
	"sync/atomic"
)

// subscribers wakes the goroutines that wait for a name to change. Being woken is only a hint to read the store again.
type subscribers struct {
	mu     sync.Mutex
	byName map[string]map[*subscriber]bool
}

type subscriber struct {
	name  string
	woken chan struct{}
	// call and wants are set for an acquire, and nil for a subscriber that wants every change.
	call *pendingCall
	// wants says whether to wake the acquire, so that a long queue stays asleep while only its head can move.
	wants func(r *record, position int) bool
}

// pendingCall is the part of a waiting acquire that a release on the same daemon can see.
type pendingCall struct {
	terms
	id callID
	// callerGone is closed when the call's context is cancelled.
	callerGone <-chan struct{}
	// handedOver is set once a release has committed a grant for this call.
	handedOver atomic.Pointer[Grant]
	// released is set if the caller releases its secret while this call waits. The call must then leave the queue.
	released atomic.Bool
}

// add subscribes to every change of a name.
func (s *subscribers) add(name string) *subscriber { return s.addWaiter(name, nil, nil) }

// addWaiter subscribes an acquire to the changes that it wants.
func (s *subscribers) addWaiter(name string, call *pendingCall, wants func(r *record, position int) bool) *subscriber {
	sub := &subscriber{name: name, woken: make(chan struct{}, 1), call: call, wants: wants}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byName == nil {
		s.byName = map[string]map[*subscriber]bool{}
	}
	if s.byName[name] == nil {
		s.byName[name] = map[*subscriber]bool{}
	}
	s.byName[name][sub] = true
	return sub
}

func (s *subscribers) remove(sub *subscriber) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.byName[sub.name], sub)
	if len(s.byName[sub.name]) == 0 {
		delete(s.byName, sub.name)
	}
}

func (sub *subscriber) wake() {
	select {
	case sub.woken <- struct{}{}:
	default:
	}
}

// notify wakes the subscribers that want to know that a name's record is now r.
func (s *subscribers) notify(name string, r *record) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.byName[name]) == 0 {
		return
	}
	positions := make(map[secretHash]int, len(r.Queue))
	for i, w := range r.Queue {
		positions[secretHash(w.ID)] = i
	}
	for sub := range s.byName[name] {
		if sub.wants == nil {
			sub.wake()
			continue
		}
		position, queued := positions[sub.call.Secret]
		if !queued {
			position = notQueued
		}
		if sub.wants(r, position) {
			sub.wake()
		}
	}
}

// wakeAll is for when changes may have been missed.
func (s *subscribers) wakeAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, ofName := range s.byName {
		for sub := range ofName {
			sub.wake()
		}
	}
}

// withdraw tells the calls that wait with secret to give up.
func (s *subscribers) withdraw(name string, secret secretHash) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for sub := range s.byName[name] {
		if sub.call != nil && sub.call.Secret == secret {
			sub.call.released.Store(true)
			sub.wake()
		}
	}
}

// findCall returns nil unless the call is in flight on this daemon, and still wants its lease.
func (s *subscribers) findCall(name string, id callID) *pendingCall {
	s.mu.Lock()
	defer s.mu.Unlock()
	for sub := range s.byName[name] {
		if sub.call != nil && sub.call.id == id && !sub.call.released.Load() {
			return sub.call
		}
	}
	return nil
}

package lease

import (
	"sync"
	"sync/atomic"
)

// listeners wakes the calls that wait for a name to change. A wake is only a hint to read the store again.
type listeners struct {
	mu     sync.Mutex
	byName map[string]map[*listener]bool
}

type listener struct {
	name string
	// ticket is set for a call that waits for a lease.
	ticket *ticket
	// wants keeps a long queue asleep while only its head can move. Nil wants every change.
	wants     func(r *record, place int) bool
	woken     chan struct{}
	withdrawn atomic.Bool
}

func (ls *listeners) add(name string, t *ticket, wants func(r *record, place int) bool) *listener {
	l := &listener{name: name, ticket: t, wants: wants, woken: make(chan struct{}, 1)}
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.byName == nil {
		ls.byName = map[string]map[*listener]bool{}
	}
	if ls.byName[name] == nil {
		ls.byName[name] = map[*listener]bool{}
	}
	ls.byName[name][l] = true
	return l
}

func (ls *listeners) remove(l *listener) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if delete(ls.byName[l.name], l); len(ls.byName[l.name]) == 0 {
		delete(ls.byName, l.name)
	}
}

func (l *listener) wake() {
	select {
	case l.woken <- struct{}{}:
	default:
	}
}

func (ls *listeners) changed(name string, r *record) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if len(ls.byName[name]) == 0 {
		return
	}
	numbers := make(map[secretHash]int, len(r.Queue))
	for i, w := range r.Queue {
		numbers[secretHash(w.ID)] = i + 1
	}
	for l := range ls.byName[name] {
		if l.wants == nil || l.wants(r, numbers[l.ticket.Secret]-1) {
			l.wake()
		}
	}
}

// withdraw tells the calls that wait with secret not to queue again.
func (ls *listeners) withdraw(name string, secret secretHash) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for l := range ls.byName[name] {
		if l.ticket != nil && l.ticket.Secret == secret {
			l.withdrawn.Store(true)
			l.wake()
		}
	}
}

// ticketOf returns nil unless the call is open here, and still wants its lease.
func (ls *listeners) ticketOf(name string, c call) *ticket {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for l := range ls.byName[name] {
		if l.ticket != nil && l.ticket.call == c && !l.withdrawn.Load() {
			return l.ticket
		}
	}
	return nil
}

// wakeAll is for when changes may have been missed.
func (ls *listeners) wakeAll() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	for _, ofName := range ls.byName {
		for l := range ofName {
			l.wake()
		}
	}
}

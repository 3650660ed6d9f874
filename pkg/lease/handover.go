package lease

import "sync/atomic"

// ticket lets a release grant to a call that waits on the same daemon, which saves that call a commit of its own.
type ticket struct {
	terms
	call call
	// gone is closed once the call's caller is.
	gone    <-chan struct{}
	granted atomic.Pointer[Grant]
}

// handOver grants a name that has just been released to the first in its queue, if that one's call is open here.
// If the commit's answer is lost, the call finds its lease as any repeat does.
func (m *Manager) handOver(s *snapshot) {
	s.markFrozen()
	if len(s.Holders) > 0 || len(s.Queue) == 0 || s.Queue[0].away() || s.Queue[0].Frozen {
		return
	}
	t := m.listeners.ticketOf(s.name, s.Queue[0].Call)
	if t == nil {
		return
	}
	select {
	case <-t.gone:
	default:
		grant := s.grantOf(s.grant(t.terms))
		s.committed = func() { t.granted.Store(&grant) }
	}
}

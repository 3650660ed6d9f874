package lease

import "context"

const maxNote = 1024

// Note replaces [Lease.Note] of the lease that has secret, and returns the lease.
func (m *Manager) Note(ctx context.Context, name, secret, text string) (l Lease, err error) {
	if err := fits("note", text, maxNote); err != nil {
		return l, err
	}
	err = m.update(ctx, name, func(s *snapshot) error {
		h := s.holderOf(hashOf(secret))
		switch {
		case h == nil:
			return m.gone(ctx, s, hashOf(secret))
		case len(s.Holders) > 1 && !s.roomy():
			return ErrCrowded
		}
		h.Note = text
		l = s.shown(h)
		return nil
	})
	return l, err
}

package lease

import "context"

// Recognise returns the lease that secret belongs to, so that the secret can serve as a credential: a live or
// recently ended lease on name, or else a live one on another name. It returns nil if there is none.
// A lease on another name that another manager granted a moment ago may not be found yet.
func (m *Manager) Recognise(ctx context.Context, name, secret string) (l *Lease, live bool, err error) {
	hash := hashOf(secret)
	if name != "" {
		if l, live, err = m.recogniseOn(ctx, name, hash); l != nil || err != nil {
			return l, live, err
		}
	}
	m.mirror.mu.Lock()
	other := m.mirror.bySecret[hash]
	m.mirror.mu.Unlock()
	if other == "" {
		return nil, false, nil
	}
	if l, live, err = m.recogniseOn(ctx, other, hash); !live {
		return nil, false, err
	}
	return l, true, nil
}

func (m *Manager) recogniseOn(ctx context.Context, name string, secret secretHash) (l *Lease, live bool, err error) {
	s, err := m.loadRecord(ctx, name)
	if err != nil {
		return nil, false, err
	}
	if h := s.holderOf(secret); h != nil {
		return &h.Lease, true, nil
	}
	past, err := m.spent(ctx, s, secret)
	if past == nil || err != nil {
		return nil, false, err
	}
	return &past.Lease, false, nil
}

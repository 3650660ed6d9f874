package lease

import (
	"context"
	"log/slog"
	"strings"
	"time"
)

// Acknowledgement says that a person has looked at an unclean ending.
type Acknowledgement struct {
	Who string `json:"who"`
	// Identity is as in [Lease].
	Identity string    `json:"identity,omitempty"`
	Reason   string    `json:"reason"`
	At       time.Time `json:"at"`
}

// Acknowledge clears a name's [Status.Previous], and notes in that lease's history who did so and why. It returns the
// ending, or none if the name has no unclean ending. With an ID it acts only on that lease's, and is safe to repeat.
func (m *Manager) Acknowledge(ctx context.Context, name string, i Intervention) (History, error) {
	err := i.check()
	if err != nil {
		return History{}, err
	}
	if strings.TrimSpace(i.Reason) == "" {
		return History{}, invalid("an acknowledgement needs a reason, such as what was checked")
	}
	var past *pastLease
	err = m.update(ctx, name, func(s *snapshot) (err error) {
		// A repeat must not clear an ending that has come since, and that nobody has seen.
		if i.ID == "" && s.Previous != nil {
			i.ID = s.Previous.ID
		}
		past, err = m.findInHistory(ctx, s, i.ID)
		switch {
		case err != nil:
			return err
		case s.Previous != nil && s.Previous.ID == i.ID:
			past = s.acknowledge(past, i)
		case s.Previous != nil && (past == nil || past.Acknowledged == nil):
			return s.refuse("its unclean ending is that of lease " + s.Previous.ID + ", and not the one that was named")
		}
		return nil
	})
	found := History{Leases: []Ended{}}
	if err == nil && past != nil && past.Acknowledged != nil {
		found.Leases = append(found.Leases, past.Ended)
	}
	return found, err
}

// acknowledge takes nil for an ending that history no longer has, and enters it again.
func (c *change) acknowledge(entry *pastLease, i Intervention) *pastLease {
	if entry == nil {
		entry = &pastLease{Ended: *c.Previous, Secret: hashOf(NewSecret())}
		c.noteEnding(entry.Secret)
		entry.number = c.Endings
	}
	past := *entry
	past.Acknowledged = &Acknowledgement{Who: i.Who, Identity: i.Identity, Reason: i.Reason, At: c.now}
	past.Displaced = nil
	c.acknowledged, c.Previous = append(c.acknowledged, past), nil
	return &past
}

// findInHistory returns nil if the name's history has no lease with that ID.
func (m *Manager) findInHistory(ctx context.Context, s *snapshot, id string) (*pastLease, error) {
	if id == "" {
		return nil, nil
	}
	for page := (Page{}); ; {
		entries, next, err := m.historyPage(ctx, s, page)
		if err != nil {
			return nil, err
		}
		for _, past := range entries {
			if past.ID == id {
				return &past, nil
			}
		}
		if next == "" {
			return nil, nil
		}
		page.After = next
	}
}

func (m *Manager) logAcknowledgement(e Ended) {
	a := e.Acknowledged
	m.log(slog.LevelInfo, "ending acknowledged", e.Lease,
		slog.String("by", authorOf(a.Who, a.Identity)), slog.String("reason", a.Reason))
}

package lease

import (
	"time"

	"github.com/lockd/lockd/pkg/backend"
)

// Event is something that people may want to be told of: an ending other than a release or the end of a hold's time,
// the correction of an expiry, or a refused write.
type Event struct {
	Name string
	At   time.Time
	// Ended is nil for a refused write. Corrected is set if it takes the place of an expiry.
	Ended     *Ended
	Corrected bool
	// Verdict and Version are those of a refused write.
	Verdict Verdict
	Version uint64
}

// events returns what a change has to tell.
func (c *change) events() (events []Event) {
	for _, past := range c.ended {
		if past.End != EndReleased && (!past.Hold || past.End != EndExpired) {
			events = append(events, Event{Name: c.name, At: c.now, Ended: &past.Ended})
		}
	}
	for _, past := range c.corrected {
		events = append(events, Event{Name: c.name, At: c.now, Ended: &past.Ended, Corrected: true})
	}
	return append(events, c.refusedWrites...)
}

func (m *Manager) withOutbox(c *change, txn backend.Txn) backend.Txn {
	if m.options.Outbox == nil {
		return txn
	}
	for _, event := range c.events() {
		put, wanted := m.options.Outbox(event)
		if wanted {
			txn.Puts = append(txn.Puts, put)
		}
	}
	return txn
}

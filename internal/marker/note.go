package marker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/leaser"
	"github.com/lockd/lockd/internal/text"
	"github.com/lockd/lockd/pkg/lease"
)

const noteFormat = 1

// note is what lies beside a lock after an unclean ending.
type note struct {
	Format    int       `json:"format"`
	Name      string    `json:"name"`
	ID        string    `json:"id"`
	Who       string    `json:"who"`
	Operation string    `json:"operation"`
	Reason    string    `json:"reason,omitempty"`
	URL       string    `json:"url,omitempty"`
	Started   time.Time `json:"started,omitzero"`
	End       lease.End `json:"end"`
	EndedAt   time.Time `json:"ended_at"`
	Detail    string    `json:"detail,omitempty"`
	// Ack is set once a person has looked at the ending, which then warns nobody.
	Ack *ack `json:"ack,omitempty"`
}

type ack struct {
	Who    string    `json:"who"`
	Reason string    `json:"reason"`
	At     time.Time `json:"at"`
}

var errNewerNote = errors.New("a newer lockd wrote the note of the last unclean ending")

// Ended describes a run that ends now, for [WriteNote].
func Ended(name string, h leaser.Holder, started time.Time, ending leaser.Ending) lease.Ended {
	run := lease.Lease{
		Name: name, ID: h.ID, Who: h.Who, Operation: h.Operation, Reason: h.Reason, URL: h.URL, AcquiredAt: started,
	}
	return lease.Ended{Lease: run, End: ending.End, EndedAt: time.Now(), Detail: ending.Detail}
}

// WriteNote remembers an unclean ending.
func WriteNote(ctx context.Context, notes cell.Notes, e lease.Ended) error {
	return writeNote(ctx, notes, note{
		Format: noteFormat, Name: e.Name, ID: clip(e.ID), Who: clip(e.Who), Operation: clip(e.Operation),
		Reason: clip(e.Reason), URL: text.Clip(e.URL, maxURL), Started: e.AcquiredAt.UTC(),
		End: e.End, EndedAt: e.EndedAt.UTC(), Detail: clip(e.Detail),
	})
}

// ReadNote returns the unclean ending that the backend remembers, or nil if there is none or it was acknowledged.
func ReadNote(ctx context.Context, notes cell.Notes) (*lease.Ended, error) {
	n, err := readNote(ctx, notes)
	return n.ended(), err
}

// Acknowledge records in the note who has looked at its ending and why. It returns that ending, or nil if none waited.
func Acknowledge(ctx context.Context, notes cell.Notes, who, reason string) (*lease.Ended, error) {
	n, err := readNote(ctx, notes)
	ended := n.ended()
	if ended == nil {
		return nil, err
	}
	n.Ack = &ack{Who: clip(who), Reason: clip(reason), At: time.Now().UTC()}
	err = writeNote(ctx, notes, *n)
	if err != nil {
		return nil, err
	}
	return ended, nil
}

func (n *note) ended() *lease.Ended {
	if n == nil || n.Ack != nil {
		return nil
	}
	run := lease.Lease{
		Name: text.Clip(n.Name, maxURL), ID: clip(n.ID), Who: clip(n.Who), Operation: clip(n.Operation),
		Reason: clip(n.Reason), URL: text.Clip(n.URL, maxURL), AcquiredAt: n.Started,
	}
	return &lease.Ended{Lease: run, End: lease.End(clip(string(n.End))), EndedAt: n.EndedAt, Detail: clip(n.Detail)}
}

func writeNote(ctx context.Context, notes cell.Notes, n note) error {
	body, err := json.Marshal(n)
	if err != nil {
		return err
	}
	return notes.WriteNote(ctx, body)
}

func readNote(ctx context.Context, notes cell.Notes) (*note, error) {
	body, err := notes.ReadNote(ctx)
	if err != nil || len(body) == 0 {
		return nil, err
	}
	var n note
	err = json.Unmarshal(body, &n)
	switch {
	case n.Format > noteFormat:
		return nil, errNewerNote
	case err != nil:
		return nil, fmt.Errorf("the note of the last unclean ending cannot be read: %w", err)
	case n.Format != noteFormat:
		return nil, errors.New("the note of the last unclean ending has no format")
	}
	return &n, nil
}

// Anyone who can write to a backend chooses the text of its locks and notes, and some backends hold little.
const maxText, maxURL = 256, 1024

func clip(s string) string { return text.Clip(s, maxText) }

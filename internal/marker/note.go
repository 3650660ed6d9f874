package marker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/leaser"
	"github.com/lockd/lockd/pkg/lease"
)

const noteFormat = 1

// note is what is stored beside a lock after an unclean ending.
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

// WriteNote records an unclean ending.
func WriteNote(ctx context.Context, notes cell.Notes, e lease.Ended) error {
	return writeNote(ctx, notes, *noteOf(e))
}

func noteOf(e lease.Ended) *note {
	return &note{
		Format: noteFormat, Name: e.Name, ID: clip(e.ID), Who: clip(e.Who), Operation: clip(e.Operation),
		Reason: clip(e.Reason), URL: clipURL(e.URL), Started: e.AcquiredAt.UTC(),
		End: e.End, EndedAt: e.EndedAt.UTC(), Detail: clip(e.Detail),
	}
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

// noteTimeout bounds a call for the note, which a run can do without.
const noteTimeout = 10 * time.Second

// noteResult is the result of reading the note.
type noteResult struct {
	note *note
	// err is why a note that may exist was not read. A refusal does not count: a narrow IAM policy is expected to
	// refuse it.
	err error
}

// needsDelete reports whether a clean apply must delete the note. mayBeNew is set if one may have come since.
func (m noteResult) needsDelete(mayBeNew bool) bool {
	return (m.note != nil || m.err != nil || mayBeNew) && !errors.Is(m.err, errNewerNote)
}

// warnIfUnread tells the user that the lack of a warning proves nothing.
func (m noteResult) warnIfUnread(h leaser.Holder) {
	if m.err != nil {
		say(h, "whether the last apply finished is not known: %v", m.err)
	}
}

// startReadNote reads the note in the background, and returns the function that waits for it, for at most timeout.
func startReadNote(ctx context.Context, notes cell.Notes) func(timeout time.Duration) noteResult {
	ctx, cancel := context.WithTimeout(ctx, maxCallTime)
	done := make(chan noteResult, 1)
	go func() {
		defer cancel()
		n, err := readNote(ctx, notes)
		if errors.Is(err, cell.ErrRefused) {
			err = nil
		}
		done <- noteResult{n, err}
	}()
	return func(timeout time.Duration) noteResult {
		timer := time.AfterFunc(timeout, cancel)
		defer timer.Stop()
		return <-done
	}
}

// previous returns the newest ending among the notes of one state's cells. An ending that is noted in several
// needs to be acknowledged in only one.
func previous(results ...noteResult) (newest *lease.Ended) {
	for _, m := range results {
		ended := m.note.ended()
		if ended == nil {
			continue
		}
		acknowledged := slices.ContainsFunc(results, func(other noteResult) bool {
			return other.note != nil && other.note.Ack != nil && other.note.ID == ended.ID
		})
		if !acknowledged && (newest == nil || ended.EndedAt.After(newest.EndedAt)) {
			newest = ended
		}
	}
	return newest
}

// retryNote makes a call for the note up to three times, unless it is refused.
func retryNote(ctx context.Context, call func(context.Context) error) (err error) {
	ctx, cancel := context.WithTimeout(ctx, noteTimeout)
	defer cancel()
	for failures := range 3 {
		err = call(ctx)
		if err == nil || errors.Is(err, cell.ErrRefused) {
			break
		}
		_ = sleep(ctx, backoff(failures)) // if the time is up, the next call says so
	}
	return err
}

// noteEnding writes the note, and tells the user if it cannot.
func noteEnding(ctx context.Context, h leaser.Holder, c cell.Cell, e lease.Ended) error {
	err := retryNote(ctx, func(ctx context.Context) error { return WriteNote(ctx, c, e) })
	if err != nil {
		err = fmt.Errorf("later runs will not be told of the unclean ending, as no note can be written beside %s: %w",
			c.Describe().Address, err)
		say(h, "%v", err)
	}
	return err
}

// deleteNote deletes the note. If it cannot, the next run is warned once too often.
func deleteNote(ctx context.Context, c cell.Cell) { _ = retryNote(ctx, c.DeleteNote) }

func (n *note) ended() *lease.Ended {
	if n == nil || n.Ack != nil {
		return nil
	}
	run := lease.Lease{
		Name: clip(n.Name), ID: clip(n.ID), Who: clip(n.Who), Operation: clip(n.Operation),
		Reason: clip(n.Reason), URL: clipURL(n.URL), AcquiredAt: n.Started,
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

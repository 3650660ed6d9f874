// Package celltest is the one suite that every [cell.Cell] passes on its service.
package celltest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/leaser"
	"github.com/lockd/lockd/internal/marker"
	"github.com/lockd/lockd/pkg/lease"
)

// Flaw is a way in which an emulator falls short of the service that it stands for, or a service of the ideal.
type Flaw int

const (
	// Racy is for an emulator whose conditions do not hold between calls that overlap.
	Racy Flaw = iota + 1
	// DeletesAnyVersion is for one that ignores the version of a delete, which the service honours.
	DeletesAnyVersion
	// IgnoresExpiry is for one that accepts a request after the time until which it was signed.
	IgnoresExpiry
	// NoClock is for a service that tells no time at all. Its cell must set NoWriteTime, ConditionalSwap and
	// ConditionalDelete, since nothing else can keep a late request from harming a successor.
	NoClock
)

// Run runs the suite in parallel subtests. open returns an empty cell that no other test uses.
func Run(t *testing.T, open func(*testing.T) cell.Cell, flaws ...Flaw) {
	cases := []struct {
		name   string
		test   func(subject)
		skipIf Flaw
	}{
		{"DescribesItself", describesItself, 0},
		{"EmptyCellTellsTheTime", emptyCellTellsTheTime, NoClock},
		{"GivesBackWhatWasWritten", givesBackWhatWasWritten, 0},
		{"SwapNeedsTheVersion", swapNeedsTheVersion, 0},
		{"OneOfManyRacersWins", oneOfManyRacersWins, Racy},
		{"DeletedCellCanBeTakenAgain", deletedCellCanBeTakenAgain, 0},
		{"ConditionalSwapCreatesNothing", conditionalSwapCreatesNothing, 0},
		{"ConditionalDeleteSparesASuccessor", conditionalDeleteSparesASuccessor, DeletesAnyVersion},
		{"LateDeleteSparesASuccessor", lateDeleteSparesASuccessor, IgnoresExpiry},
		{"NoteOutlivesTheLock", noteOutlivesTheLock, 0},
		{"CancelledCallIsNoRefusal", cancelledCallIsNoRefusal, 0},
		{"MarkerIsRenewedAndReleased", markerIsRenewedAndReleased, 0},
		{"DeadMarkerIsTakenOver", deadMarkerIsTakenOver, 0},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			if slices.Contains(flaws, c.skipIf) {
				t.Skip("the server is known to fall short here")
			}
			t.Parallel()
			c.test(subject{T: t, cell: open(t), noClock: slices.Contains(flaws, NoClock)})
		})
	}
}

// deadline is how long a case waits for what must happen, on a machine that may be busy.
const deadline = time.Minute

type subject struct {
	*testing.T
	cell    cell.Cell
	noClock bool
}

func (s subject) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s subject) read() cell.Record {
	s.Helper()
	found, err := s.cell.Read(s.Context())
	s.must(err)
	return found
}

func (s subject) swap(old cell.Version, id string) cell.Receipt {
	s.Helper()
	receipt, err := s.cell.Swap(s.Context(), old, content(id))
	s.must(err)
	return receipt
}

func (s subject) refuses(old cell.Version, what string) {
	s.Helper()
	_, err := s.cell.Swap(s.Context(), old, content("intruder"))
	if !errors.Is(err, cell.ErrChanged) {
		s.Fatalf("%s: got %v, want %v", what, err, cell.ErrChanged)
	}
}

func (s subject) delete() {
	s.Helper()
	found := s.read()
	s.must(s.cell.Delete(s.Context(), found, inGoodTime(found)))
}

// inGoodTime is a limit that a delete does not miss, or zero if the service tells no time.
func inGoodTime(found cell.Record) time.Time {
	if found.Now.IsZero() {
		return time.Time{}
	}
	return found.Now.Add(deadline)
}

func (s subject) holds(id string) {
	s.Helper()
	got, want := s.read(), content(id)
	if got.Version == "" || !sameJSON(got.Info, want.Info) || !sameJSON(got.Meta, want.Meta) {
		s.Fatalf("got %s and %s at version %q, want %s and %s", got.Info, got.Meta, got.Version, want.Info, want.Meta)
	}
}

func (s subject) isEmpty() {
	s.Helper()
	found := s.read()
	if found.Version != "" {
		s.Fatalf("got the lock %s, want none", found.Info)
	}
}

func (s subject) await(what string, done func() bool) {
	s.Helper()
	for began := time.Now(); !done(); time.Sleep(100 * time.Millisecond) {
		if time.Since(began) > deadline {
			s.Fatalf("still waiting for %s", what)
		}
	}
}

func content(id string) cell.Content {
	info := `{"ID":%q,"Operation":"apply","Info":"é \"quoted\"","Who":"a@b","Version":"lockd",` +
		`"Created":"2026-01-02T03:04:05Z","Path":"p"}`
	return cell.Content{
		Info: fmt.Appendf(nil, info, id),
		Meta: fmt.Appendf(nil, `{"format":2,"id":%q,"ttl":"1s","beat":1,"operation":"apply"}`, id),
	}
}

func sameJSON(a, b []byte) bool {
	var x, y map[string]json.RawMessage
	err := errors.Join(json.Unmarshal(a, &x), json.Unmarshal(b, &y))
	return err == nil && maps.EqualFunc(x, y, func(v, w json.RawMessage) bool { return bytes.Equal(v, w) })
}

func describesItself(s subject) {
	described := s.cell.Describe()
	s.must(lease.CheckName(described.Name))
	if described.Address == "" {
		s.Error("it has no address")
	}
	safeWithNoClock := described.NoWriteTime && described.ConditionalSwap && described.ConditionalDelete
	if s.noClock && !safeWithNoClock {
		s.Error("a cell with no clock must set NoWriteTime, ConditionalSwap and ConditionalDelete")
	}
}

func emptyCellTellsTheTime(s subject) {
	s.isEmpty()
	if s.read().Now.IsZero() {
		s.Error("Read gives no Now")
	}
}

func givesBackWhatWasWritten(s subject) {
	before := s.read().Now
	receipt := s.swap("", "first")
	s.holds("first")
	found := s.read()
	if found.Version != receipt.Version {
		s.Errorf("Read gives version %q, and Swap gave %q", found.Version, receipt.Version)
	}
	if receipt.Now.Before(before) || receipt.Now.After(found.Now) {
		s.Errorf("Swap answered at %v, between reads at %v and %v", receipt.Now, before, found.Now)
	}
	if s.cell.Describe().NoWriteTime {
		if !found.Written.IsZero() {
			s.Errorf("a timeless cell says that it was written at %v", found.Written)
		}
		return
	}
	s.await("the clock to move on", func() bool { return s.read().Now.Sub(found.Now) > cell.Resolution })
	before = s.read().Now
	receipt = s.swap(found.Version, "second")
	written := s.read().Written
	if written.Before(before.Truncate(cell.Resolution)) || written.After(receipt.Now.Add(cell.Resolution)) {
		s.Errorf("a write between %v and %v is dated %v", before, receipt.Now, written)
	}
}

func swapNeedsTheVersion(s subject) {
	first := s.swap("", "first")
	s.refuses("", "creating a lock that exists")
	second := s.swap(first.Version, "second")
	if second.Version == first.Version {
		s.Fatalf("two contents have the version %q", first.Version)
	}
	s.refuses(first.Version, "replacing an old version")
	s.holds("second")
}

func oneOfManyRacersWins(s subject) {
	var old cell.Version
	for round := range 3 {
		results := make([]error, 8)
		id := func(i int) string { return fmt.Sprintf("racer-%d-%d", round, i) }
		var racers sync.WaitGroup
		for i := range results {
			racers.Go(func() { _, results[i] = s.cell.Swap(s.Context(), old, content(id(i))) })
		}
		racers.Wait()
		var winners []string
		for i, err := range results {
			if err == nil {
				winners = append(winners, id(i))
			} else if !errors.Is(err, cell.ErrChanged) {
				s.Fatal(err)
			}
		}
		if len(winners) != 1 {
			s.Fatalf("got the winners %q, want one", winners)
		}
		s.holds(winners[0])
		old = s.read().Version
	}
}

func deletedCellCanBeTakenAgain(s subject) {
	first := s.swap("", "first")
	found := s.read()
	s.delete()
	s.isEmpty()
	err := s.cell.Delete(s.Context(), found, inGoodTime(found))
	if err != nil && !errors.Is(err, cell.ErrChanged) {
		s.Fatalf("deleting twice: %v", err)
	}
	s.swap("", "second")
	s.refuses(first.Version, "replacing a predecessor's version")
	s.holds("second")
}

func conditionalSwapCreatesNothing(s subject) {
	if !s.cell.Describe().ConditionalSwap {
		s.Skip("the cell does not claim it")
	}
	first := s.swap("", "first")
	s.delete()
	s.refuses(first.Version, "replacing a lock that has gone")
	s.isEmpty()
}

func conditionalDeleteSparesASuccessor(s subject) {
	if !s.cell.Describe().ConditionalDelete {
		s.Skip("the cell does not claim it")
	}
	s.swap("", "first")
	found := s.read()
	s.swap(found.Version, "successor")
	err := s.cell.Delete(s.Context(), found, inGoodTime(found))
	if !errors.Is(err, cell.ErrChanged) {
		s.Errorf("got %v, want %v", err, cell.ErrChanged)
	}
	s.holds("successor")
}

func lateDeleteSparesASuccessor(s subject) {
	if s.cell.Describe().ConditionalDelete {
		s.Skip("the version spares it")
	}
	if s.noClock {
		s.Fatal("with no clock and no conditional delete, nothing spares it")
	}
	s.swap("", "first")
	found := s.read()
	until := found.Now.Add(time.Second)
	s.swap(found.Version, "successor")
	s.await("the delete to be late", func() bool { return s.read().Now.After(until) })
	err := s.cell.Delete(s.Context(), found, until)
	if err == nil || errors.Is(err, cell.ErrRefused) {
		s.Errorf("got %v, want an error that does not blame the credentials", err)
	}
	s.holds("successor")
}

func noteOutlivesTheLock(s subject) {
	noted := func(want string) {
		s.Helper()
		got, err := s.cell.ReadNote(s.Context())
		s.must(err)
		if string(got) != want {
			s.Fatalf("got the note %q, want %q", got, want)
		}
	}
	noted("")
	s.must(s.cell.DeleteNote(s.Context()))
	s.must(s.cell.WriteNote(s.Context(), []byte(`{"n":1}`)))
	s.isEmpty()
	s.swap("", "first")
	noted(`{"n":1}`)
	long := `{"n":"é` + strings.Repeat("x", 4000) + `"}`
	s.must(s.cell.WriteNote(s.Context(), []byte(long)))
	s.holds("first")
	s.swap(s.read().Version, "second")
	s.delete()
	noted(long)
	s.swap("", "third")
	s.must(s.cell.DeleteNote(s.Context()))
	noted("")
	s.holds("third")
}

func cancelledCallIsNoRefusal(s subject) {
	ctx, cancel := context.WithCancel(s.Context())
	cancel()
	_, readErr := s.cell.Read(ctx)
	_, swapErr := s.cell.Swap(ctx, "", content("first"))
	for _, err := range []error{readErr, swapErr} {
		if errors.Is(err, cell.ErrChanged) || errors.Is(err, cell.ErrRefused) {
			s.Errorf("a call that was given up on gives %v", err)
		}
	}
}

func markerIsRenewedAndReleased(s subject) {
	holder := leaser.Holder{ID: "holder", Who: "a@b", Operation: lease.OperationApply, TTL: 4 * time.Second}
	session, err := marker.New(s.cell).Take(s.Context(), holder)
	s.must(err)
	first := session.Status().SafeUntil
	s.await("a renewal", func() bool {
		s.must(session.Status().Lost)
		return session.Status().SafeUntil.Sub(first) > time.Second
	})
	s.must(session.Release(s.Context(), leaser.Ending{Unclean: true, End: lease.EndCrashed}))
	s.isEmpty()
	report, err := (&marker.Marker{Cell: s.cell}).Inspect(s.Context())
	s.must(err)
	if report.Unclean == nil || report.Unclean.ID != holder.ID {
		s.Errorf("got the unclean ending %+v, want that of %s", report.Unclean, holder.ID)
	}
}

func deadMarkerIsTakenOver(s subject) {
	s.swap("", "dead")
	lock := marker.New(s.cell)
	var session leaser.Session
	s.await("the marker to go stale", func() bool {
		var err error
		session, err = lock.Take(s.Context(), leaser.Holder{ID: "successor", TTL: time.Minute})
		_, busy := errors.AsType[*leaser.Busy](err)
		if !busy {
			s.must(err)
		}
		return !busy
	})
	previous := session.Grant().Previous
	if previous == nil || previous.ID != "dead" {
		s.Errorf("got the previous run %+v, want the dead one", previous)
	}
	s.must(session.Release(s.Context(), leaser.Ending{Applied: true}))
	s.isEmpty()
	left, err := marker.ReadNote(s.Context(), s.cell)
	if left != nil || err != nil {
		s.Errorf("after a clean apply the note is %+v, %v", left, err)
	}
}

package marker

import (
	"testing"
	"time"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/leaser"
	"github.com/lockd/lockd/pkg/lease"
)

var crashed = leaser.Ending{Unclean: true, End: lease.EndCrashed, Detail: "killed"}

func TestUncleanEndingIsToldUntilAnApplyEndsCleanly(t *testing.T) {
	onEach(t, everyService, func(t *testing.T, s *service) {
		check(t, release(t, applier(t, "first").take(s), crashed))
		expectHolder(t, s, "")
		for _, ending := range []leaser.Ending{{}, {Applied: true}} {
			session := applier(t, "next").take(s)
			expectEnding(t, session.Grant().Previous, "first", lease.EndCrashed)
			check(t, release(t, session, ending))
		}
		expectNote(t, s, "", "")
	})
}

func TestDeadPlanLeavesAnEarlierNoteAsItIs(t *testing.T) {
	on(t, aws, func(t *testing.T, s *service) {
		check(t, release(t, applier(t, "first").take(s), crashed))
		die(newClient(t, "plan", lease.OperationPlan).take(s))
		next := applier(t, "next")
		session := next.wait(New(next.to(s)))
		expectEnding(t, session.Grant().Previous, "first", lease.EndCrashed)
		check(t, release(t, session, leaser.Ending{}))
	})
}

func TestWaiterIsToldOfTheRunThatItWaitedFor(t *testing.T) {
	on(t, aws, func(t *testing.T, s *service) {
		first, next := applier(t, "first").take(s), applier(t, "next")
		time.AfterFunc(time.Second, func() { _ = release(t, first, crashed) })
		session := next.wait(New(next.to(s)))
		expectEnding(t, session.Grant().Previous, "first", lease.EndCrashed)
		check(t, release(t, session, leaser.Ending{}))
	})
}

func TestPolicyThatRefusesTheNoteCostsNoRun(t *testing.T) {
	on(t, aws, func(t *testing.T, s *service) {
		die(applier(t, "dead").take(s))
		c := applier(t, "narrow")
		c.setFault(failing(cell.ErrRefused), readingNote, writingNote)
		session := c.wait(New(c.to(s)))
		expectEnding(t, session.Grant().Previous, "dead", lease.EndExpired)
		check(t, release(t, session, crashed))
		expectHolder(t, s, "")
		expectText(t, c.output(), "later runs will not be told")

		die(applier(t, "dead").take(s))
		time.Sleep(2 * ttl)
		removed, err := (&Marker{Cell: c.to(s)}).Reap(t.Context())
		if !removed || err == nil {
			t.Errorf("reap reports %v and %v, want the lock removed and word of the note", removed, err)
		}
	})
}

func TestRunIsToldWhenTheNoteCannotBeRead(t *testing.T) {
	on(t, aws, func(t *testing.T, s *service) {
		c := applier(t, "run")
		c.setFault(failing(errUnavailable), readingNote)
		check(t, release(t, c.take(s), leaser.Ending{}))
		expectText(t, c.output(), "whether the last apply finished is not known")
		_, err := (&Marker{Cell: c.to(s)}).Inspect(t.Context())
		expectError(t, err, errUnavailable)
	})
}

func TestNewerNoteIsNotCleared(t *testing.T) {
	on(t, aws, func(t *testing.T, s *service) {
		const theirs = `{"format":2,"end":{}}`
		s.note = []byte(theirs)
		check(t, release(t, applier(t, "run").take(s), leaser.Ending{Applied: true}))
		_, err := Acknowledge(t.Context(), s, "ann", "seen")
		expectError(t, err, errNewerNote)
		expectText(t, string(s.note), theirs)
	})
}

func TestAcknowledgingInOneCellIsEnough(t *testing.T) {
	on(t, aws, func(t *testing.T, file *service) {
		item, c := newService(dynamodb), applier(t, "run")
		check(t, release(t, c.wait(New(c.to(file), c.to(item))), crashed))
		expectNote(t, item, "run", lease.EndCrashed)
		expectEnding(t, must(Acknowledge(t.Context(), file, "ann", "nothing was made"))(t), "run", lease.EndCrashed)
		expectText(t, string(file.note), `"who":"ann","reason":"nothing was made"`)
		expectEnding(t, must(Acknowledge(t.Context(), file, "bob", "again"))(t), "", "")
		session := c.wait(New(c.to(file), c.to(item)))
		expectEnding(t, session.Grant().Previous, "", "")
		check(t, release(t, session, leaser.Ending{}))
	})
}

func TestReapRemovesOnlyADeadMarkerAndKeepsItsNote(t *testing.T) {
	onEach(t, []quirks{aws, minio, dynamodb, gcs, kubernetes}, func(t *testing.T, s *service) {
		die(applier(t, "run").take(s))
		for _, want := range []Verdict{Alive, Dead, ""} {
			lock := &Marker{Cell: s}
			report, removed := must(lock.Inspect(t.Context()))(t), must(lock.Reap(t.Context()))(t)
			if report.Verdict != want || removed != (want == Dead) {
				t.Errorf("got %+v and removed %v, want the verdict %q", report, removed, want)
			}
			time.Sleep(ttl + time.Second)
		}
		expectHolder(t, s, "")
		expectNote(t, s, "run", lease.EndExpired)
	})
}

package marker

import (
	"errors"
	"os"
	"testing"
	"time"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/leaser"
)

var untrustworthy = []quirks{
	{name: "ignores both", untested: true, deletesAny: true, ignoresAbsent: true, ignoresMatch: true},
	{name: "ignores If-None-Match", untested: true, deletesAny: true, ignoresAbsent: true},
	{name: "ignores If-Match", untested: true, deletesAny: true, ignoresMatch: true},
	{name: "refuses If-Match", untested: true, deletesAny: true, refusesMatch: true},
}

func expectUnsupported(t *testing.T, err error) {
	t.Helper()
	_, unsupported := errors.AsType[*leaser.Unsupported](err)
	if !unsupported {
		t.Fatalf("got %v, want it unsupported", err)
	}
}

func TestServiceThatIgnoresConditionsIsNotTrusted(t *testing.T) {
	onEach(t, untrustworthy, func(t *testing.T, s *service) {
		expectUnsupported(t, applier(t, "run").try(s))
		expectHolder(t, s, "")
		s.set(plainLock("plain", "ann"))
		expectBusy(t, applier(t, "run").try(s), "ann")
		expectHolder(t, s, "plain")
	})
}

// agePass dates a remembered pass by the test's fake time.
func agePass(t *testing.T, server string, age time.Duration) {
	t.Helper()
	check(t, os.Chtimes(testCacheFile(server), time.Time{}, time.Now().Add(-age)))
}

func TestRememberedPassEndsWithTimeOrWhenTheServiceChanges(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	t.Setenv("HOME", t.TempDir())
	on(t, minio, func(t *testing.T, s *service) {
		s.server = "server"
		c := applier(t, "run")
		check(t, release(t, c.take(s), leaser.Ending{}))
		s.ignoresAbsent = true
		agePass(t, s.server, testCacheTTL)
		expectUnsupported(t, c.try(s))

		agePass(t, s.server, 0)
		check(t, release(t, c.take(s), leaser.Ending{}))
		expectText(t, c.output(), "ignores the conditions of writes")
		expectUnsupported(t, c.try(s))
	})
}

type withScratch struct {
	*service
	scratch *service
}

func (w withScratch) Scratch() cell.Cell { return w.scratch }

func TestCheckTestsConditionsWithoutTakingTheLock(t *testing.T) {
	onEach(t, append([]quirks{minio}, untrustworthy...), func(t *testing.T, s *service) {
		want := conditionsIgnored
		if s.quirks == minio {
			want = conditionsWork
		}
		c := withScratch{s, newService(s.quirks)}
		expectText(t, must(Check(c, newService(dynamodb))(t.Context()))(t).ConditionalWrites, want)
		expectText(t, must(Check(s)(t.Context()))(t).ConditionalWrites, "not checked")
		expectHolder(t, c.scratch, "")
		if s.updates != 0 {
			t.Error("it wrote the lock")
		}
	})
}

func TestCheckDescribesTheLockAndTheNote(t *testing.T) {
	on(t, aws, func(t *testing.T, s *service) {
		c := applier(t, "run")
		check(t, release(t, c.take(s), crashed))
		die(c.take(s))
		time.Sleep(2 * ttl)
		health := must(Check(s)(t.Context()))(t)
		expectText(t, health.Lock, "run@host", "dead: not renewed for 2m")
		expectText(t, health.Unclean, "did not finish")
		c.setFault(failing(cell.ErrRefused))
		_, err := Check(c.to(s))(t.Context())
		expectError(t, err, cell.ErrRefused)
	})
}

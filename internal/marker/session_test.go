package marker

import (
	"errors"
	"testing"
	"time"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/leaser"
	"github.com/lockd/lockd/pkg/lease"
)

func TestOutageInWhichNobodyTookTheLockCostsNoRun(t *testing.T) {
	onEach(t, everyService, func(t *testing.T, s *service) {
		c := applier(t, "run")
		began := time.Now()
		session := c.take(s)
		c.setFault(failing(errUnavailable))
		time.Sleep(10 * ttl)
		status := session.Status()
		expectError(t, status.RenewErr, errUnavailable)
		if status.SafeUntil.Sub(began) != ttl/10*9 || status.Refused || status.Lost != nil {
			t.Errorf("during the outage: %+v", status)
		}
		c.setFault(nil)
		time.Sleep(3 * time.Second)
		if !isSafe(session) || session.Status().RenewErr != nil {
			t.Errorf("after the outage: %+v", session.Status())
		}
		check(t, release(t, session, leaser.Ending{}))
	})
}

func TestRunThatWasFollowedIsLost(t *testing.T) {
	onEach(t, everyService, func(t *testing.T, s *service) {
		c, next := applier(t, "run"), applier(t, "next")
		session := c.take(s)
		c.setFault(failing(errUnavailable))
		check(t, release(t, next.wait(New(next.to(s))), leaser.Ending{}))
		c.setFault(nil)
		time.Sleep(3 * time.Second)
		expectError(t, session.Status().Lost, leaser.ErrLost)
		expectError(t, release(t, session, leaser.Ending{Applied: true}), leaser.ErrLost)
		expectHolder(t, s, "")
		expectNote(t, s, "run", lease.EndExpired)
	})
}

func TestRemovedMarkerIsLost(t *testing.T) {
	onEach(t, everyService, func(t *testing.T, s *service) {
		for _, runsOn := range []time.Duration{0, ttl} {
			session := applier(t, "run").take(s)
			time.Sleep(2 * time.Second)
			s.unlock()
			time.Sleep(runsOn)
			if runsOn > 0 {
				expectError(t, session.Status().Lost, leaser.ErrLost)
				expectHolder(t, s, "")
				s.set(plainLock("plain", "ann"))
			}
			err := release(t, session, leaser.Ending{})
			expectError(t, err, leaser.ErrLost)
			expectText(t, err.Error(), "was removed during this run")
		}
		expectHolder(t, s, "plain")
	})
}

func TestRenewalThatOutlastsASuccessorIsLost(t *testing.T) {
	on(t, minio, func(t *testing.T, s *service) {
		c, next := applier(t, "run"), applier(t, "next")
		session, successorGone := c.take(s), make(chan struct{})
		c.setFault(func(land func() error) error {
			<-successorGone
			return land()
		}, replace)
		check(t, release(t, next.wait(New(next.to(s))), leaser.Ending{}))
		close(successorGone)
		for range 20 {
			time.Sleep(roundTrip)
			if isSafe(session) {
				t.Fatal("it may write over its successor's state")
			}
		}
		expectHolder(t, s, "run")
		expectError(t, release(t, session, leaser.Ending{}), leaser.ErrLost)
		expectHolder(t, s, "")
	})
}

func TestRefusedCredentialsAreToldFromAnOutage(t *testing.T) {
	onEach(t, everyService, func(t *testing.T, s *service) {
		c := applier(t, "run")
		session := c.take(s)
		for _, err := range []error{cell.ErrRefused, errUnavailable, cell.ErrRefused} {
			c.setFault(failing(err))
			time.Sleep(ttl)
			status := session.Status()
			if status.Refused != errors.Is(err, cell.ErrRefused) || status.Lost != nil {
				t.Errorf("after %v: %+v", err, status)
			}
		}
		began := time.Now()
		expectError(t, release(t, session, leaser.Ending{}), cell.ErrRefused)
		if time.Since(began) > time.Second {
			t.Errorf("Release went on for %v", time.Since(began))
		}
	})
}

func TestResumedSessionIsSafeOnlyOnceItHasRenewed(t *testing.T) {
	onEach(t, everyService, func(t *testing.T, s *service) {
		c := applier(t, "run")
		killed := c.take(s)
		time.Sleep(2 * ttl)
		die(killed)
		session := New(c.to(s)).Resume(c.holder, killed.Status().Saved)
		if isSafe(session) || session.Status().SafeUntil.IsZero() {
			t.Errorf("at first: %+v", session.Status())
		}
		time.Sleep(3 * ttl)
		if !isSafe(session) {
			t.Errorf("later: %+v", session.Status())
		}
		check(t, release(t, session, leaser.Ending{Unclean: true, End: lease.EndCrashed}))
		expectHolder(t, s, "")
		expectNote(t, s, "run", lease.EndCrashed)
	})
}

func TestReleaseWaitsOutAnOutage(t *testing.T) {
	onEach(t, everyService, func(t *testing.T, s *service) {
		c := applier(t, "run")
		session := c.take(s)
		c.setFault(failing(errUnavailable))
		time.AfterFunc(20*time.Second, func() { c.setFault(nil) })
		check(t, release(t, session, leaser.Ending{}))
		expectHolder(t, s, "")

		session = c.take(s)
		c.setFault(failing(errUnavailable))
		err := release(t, session, leaser.Ending{})
		expectError(t, err, errUnavailable)
		expectText(t, err.Error(), "may be left")
	})
}

func TestShortestTTLsWork(t *testing.T) {
	onEach(t, []quirks{aws, minio, dynamodb}, func(t *testing.T, s *service) {
		for _, short := range []time.Duration{time.Second, 1500 * time.Millisecond, 2 * time.Second} {
			for tenths := range time.Duration(20) {
				c := applier(t, "run")
				c.holder.TTL = short
				session := c.take(s)
				time.Sleep(tenths * 110 * time.Millisecond)
				if !isSafe(session) {
					t.Errorf("at a TTL of %v: %+v", short, session.Status())
				}
				check(t, release(t, session, leaser.Ending{}))
				expectHolder(t, s, "")
			}
		}
	})
}

func TestCopyOfAnEarlierWriteIsLost(t *testing.T) {
	onEach(t, []quirks{aws, dynamodb}, func(t *testing.T, s *service) {
		c, next := applier(t, "run"), applier(t, "next")
		var again func() error
		c.setFault(func(land func() error) error {
			again = land
			return land()
		}, create)
		session := c.take(s)
		time.Sleep(time.Second)
		c.setFault(failing(errUnavailable))
		check(t, release(t, next.wait(New(next.to(s))), leaser.Ending{}))
		check(t, again())
		c.setFault(nil)
		time.Sleep(3 * time.Second)
		expectError(t, session.Status().Lost, leaser.ErrLost)
		expectError(t, release(t, session, leaser.Ending{}), leaser.ErrLost)
		expectHolder(t, s, "")
	})
}

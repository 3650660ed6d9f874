package marker

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/lockd/lockd/internal/leaser"
	"github.com/lockd/lockd/pkg/lease"
)

// forTool lets the test say whether another Terraform runs, as some may on this machine.
func forTool(c *client, s *service, alone bool) leaser.Lock {
	owns := func(child Child, lock Info) bool { return alone && child.fits(lock, terraformWho(), time.Now()) }
	return &toolLock{[]*Marker{{Cell: c.to(s)}}, owns}
}

func TestToolFindsTheCellEmptyOnceAMarkerIsDead(t *testing.T) {
	onEach(t, everyService, func(t *testing.T, s *service) {
		die(applier(t, "dead").take(s))
		c := newClient(t, "tool", "workspace new")
		lock := ForTool(c.to(s))
		_, err := lock.Take(t.Context(), c.holder)
		expectBusy(t, err, "dead@host")
		session := c.wait(lock)
		expectHolder(t, s, "")
		expectEnding(t, session.Grant().Previous, "dead", lease.EndExpired)
		if !session.Status().SafeUntil.IsZero() {
			t.Error("the tool would be paused")
		}
		check(t, release(t, session, leaser.Ending{}))
		expectNote(t, s, "dead", lease.EndExpired)
	})
}

func TestKilledToolsLockIsRemovedOnlyWhenSurelyItsOwn(t *testing.T) {
	for name, c := range map[string]struct {
		who            string
		created        time.Duration
		alone, removed bool
	}{
		"its own":           {terraformWho(), 0, true, true},
		"another user's":    {"someone@else", 0, true, false},
		"from before":       {terraformWho(), -2 * time.Second, true, false},
		"from after":        {terraformWho(), time.Second + roundTrip/5, true, false},
		"another Terraform": {terraformWho(), 0, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			onEach(t, []quirks{minio, kubernetes}, func(t *testing.T, s *service) {
				run := newClient(t, "tool", "console")
				session := run.wait(forTool(run, s, c.alone))
				session.Started(4242)
				time.Sleep(time.Second)
				left := plainLock("left", c.who)
				left.Info = encode(Info{ID: "left", Who: c.who, Created: time.Now().Add(c.created)}, metadata{}).Info
				s.set(left)
				time.Sleep(time.Second)
				resumed := forTool(run, s, c.alone).Resume(run.holder, session.Status().Saved)
				check(t, release(t, resumed, leaser.Ending{}))
				if c.removed != (s.heldBy() == "") {
					t.Errorf("the cell is held by %q", s.heldBy())
				}
				if !c.alone {
					expectText(t, run.output(), "another Terraform of this user", "force-unlock left")
				}
			})
		})
	}
}

func TestAnotherTerraformOfTheUserPutsALockInDoubt(t *testing.T) {
	terraform := filepath.Join(t.TempDir(), "terraform")
	check(t, os.WriteFile(terraform, must(os.ReadFile("/bin/sh"))(t), 0o700))
	start := func() int {
		cmd := &exec.Cmd{Path: terraform, Args: []string{"sh", "-c", "read line"}}
		input := must(cmd.StdinPipe())(t)
		check(t, cmd.Start())
		t.Cleanup(func() {
			input.Close()
			_ = cmd.Wait() // it fails for want of a line
		})
		return cmd.Process.Pid
	}
	child, other := Child{StartedAt: time.Now(), PID: start()}, 0
	child.Elsewhere = func(pid int) bool { return pid != other && pid != child.PID }
	lock := Info{ID: "id", Who: terraformWho(), Created: time.Now()}
	if !child.Owns(lock) {
		t.Error("the lock of a child that is alone is in doubt")
	}
	other = start()
	if child.Owns(lock) {
		t.Error("a lock that may be another Terraform's is surely the child's")
	}
}

package backends

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/internal/process"
	"github.com/lockd/lockd/pkg/lease"
)

// S3 fences no write, so a run that cannot renew its lock must be halted before another may start.
func TestHalt(t *testing.T) {
	all := map[string]func(*s3Site){
		"the keeper is paused":                     keeperPaused,
		"the whole machine is paused":              machinePaused,
		"front and keeper are both killed":         frontAndKeeperKilled,
		"one of them is killed":                    frontOrKeeperKilled,
		"only the daemon is lost":                  daemonLost,
		"cut off from the daemon, and followed":    cutOffFromDaemon,
		"a restored backup":                        restoredBackup,
		"only the table refuses the credentials":   tableRefuses,
		"cut off until the hard timeout":           cutOffForGood,
		"the lock is forced away, and then taken":  forcedAway,
		"the lease is forced away from a live run": leaseForcedAway,
	}
	for name, locking := range s3Lockings {
		all[name+"/cut off and back"] = func(s *s3Site) { cutOffAndBack(s, locking) }
		all[name+"/cut off, and the lock is taken meanwhile"] = func(s *s3Site) { takenMeanwhile(s, locking) }
		all[name+"/the credentials expire"] = func(s *s3Site) { credentialsExpire(s, locking) }
	}
	s3Stories(t, all)
}

// lockOutage is a way to the servers on which calls about the lock can be made to fail. The state stays within reach,
// so that only the halt keeps the tool from writing.
type lockOutage struct {
	env         string
	cut         atomic.Bool
	stateWrites atomic.Int32
}

func (s *s3Site) newLockOutage() *lockOutage {
	c := &lockOutage{}
	c.env = s.via(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if c.cut.Load() && (isOnLockFile(r) || isForDynamoDB(r)) {
			panic(http.ErrAbortHandler)
		}
		if isStateWrite(r) {
			c.stateWrites.Add(1)
		}
		server.ServeHTTP(w, r)
	})
	return c
}

func (c *lockOutage) expectNoWrite(t testing.TB) {
	t.Helper()
	if c.stateWrites.Load() > 0 {
		t.Error("a run that had lost its lock wrote the state")
	}
}

func isPaused(id process.ID) bool {
	info, err := process.Inspect(id.PID)
	return err == nil && info.Paused
}

func (s *s3Site) awaitPaused(tool process.ID) {
	s.t.Helper()
	rig.Eventually(s.t, "the tool to be paused", func() bool { return isPaused(tool) })
}

// takeOver starts a second apply, which takes over from a run whose tool must be paused by the time that it does.
// It then lets that tool's work end, and calls wake. The first run must exit 123, and leave its successor alone.
func (s *s3Site) takeOver(first *rig.Process, wake func()) {
	s.t.Helper()
	tool := first.Find(s.tool)
	second := s.towardGate("b", "exec lockd run --who second -- "+apply)
	second.AwaitOutput("replaced the lock")
	if !isPaused(tool) {
		s.t.Error("the lock was taken over while its last holder's tool could still write")
	}
	s.AwaitGate(second, "b")
	s.OpenGate("a")
	wake()
	first.Expect(123)
	first.AwaitGone()
	s.expectLockOf("second")
	s.OpenGate("b")
	second.Expect(0, "did not finish")
	s.expectApplied(s3StateKey)
}

func cutOffAndBack(s *s3Site, locking s3Locking) {
	s.prepare(locking, "")
	way := s.newLockOutage()
	p := s.atGate("a", way.env+shortRun("-- "+apply))
	way.cut.Store(true)
	s.awaitPaused(p.Find(s.tool))
	s.OpenGate("a")
	way.cut.Store(false)
	p.Expect(0)
	s.expectApplied(s3StateKey)
}

func takenMeanwhile(s *s3Site, locking s3Locking) {
	s.prepare(locking, "")
	way := s.newLockOutage()
	first := s.atGate("a", way.env+shortRun("-- "+apply))
	way.cut.Store(true)
	s.takeOver(first, func() { way.cut.Store(false) })
	way.expectNoWrite(s.t)
}

func cutOffForGood(s *s3Site) {
	s.prepare(byFile, "")
	way := s.newLockOutage()
	p := s.atGate("a", way.env+shortRun("--grace 2s -- "+apply))
	tool := p.Find(s.tool)
	way.cut.Store(true)
	s.awaitPaused(tool)
	s.OpenGate("a")
	rig.Eventually(s.t, "the tool to be killed", func() bool { return !tool.Alive() })
	way.cut.Store(false)
	p.Expect(123)
	way.expectNoWrite(s.t)
}

func credentialsExpire(s *s3Site, locking s3Locking) {
	s.prepare(locking, "")
	var expired atomic.Bool
	env := s.via(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if expired.Load() {
			answerAsAWS(w, r, http.StatusBadRequest, "ExpiredToken")
			return
		}
		server.ServeHTTP(w, r)
	})
	p := s.atGate("a", env+shortRun("-- "+apply))
	expired.Store(true)
	p.AwaitOutput("Interrupt received")
	if p.ExitCode() == 0 || !s.Has("errored.tfstate") {
		s.t.Errorf("got the exit code %d, want a failure that leaves errored.tfstate", p.ExitCode())
	}
}

// tableRefuses has a tool that could still write to S3, so a gentle stop would let it overwrite a successor's state.
func tableRefuses(s *s3Site) {
	s.prepare(byItem, "")
	var denied atomic.Bool
	env := s.via(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if denied.Load() && isForDynamoDB(r) {
			answerAsAWS(w, r, http.StatusForbidden, "AccessDenied")
			return
		}
		server.ServeHTTP(w, r)
	})
	first := s.atGate("a", env+shortRun("-- "+apply))
	denied.Store(true)
	s.takeOver(first, func() { denied.Store(false) })
}

func keeperPaused(s *s3Site) {
	s.prepare(byFile, "")
	way := s.newLockOutage()
	first := s.atGate("a", way.env+shortRun("-- "+apply))
	keeper := first.Keeper()
	rig.Signal(s.t, keeper, syscall.SIGSTOP)
	s.takeOver(first, func() { rig.Signal(s.t, keeper, syscall.SIGCONT) })
	way.expectNoWrite(s.t)
}

// machinePaused wakes lockd first. A tool that wakes with it can race its own halt.
func machinePaused(s *s3Site) {
	s.withDaemon()
	s.prepare(byFile, "")
	way := s.newLockOutage()
	first := s.atGate("a", way.env+shortRun("-- "+apply))
	front, keeper := frontOf(first), first.Keeper()
	first.SignalTree(syscall.SIGSTOP)
	s.takeOver(first, func() {
		rig.Signal(s.t, front, syscall.SIGCONT)
		rig.Signal(s.t, keeper, syscall.SIGCONT)
	})
	way.expectNoWrite(s.t)
}

func frontAndKeeperKilled(s *s3Site) {
	s.prepare(byFile, "")
	p := s.atGate("a", shortRun("-- "+apply))
	tool, parts := p.Find(s.tool), []process.ID{frontOf(p), p.Keeper()}
	for _, sig := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGKILL} { // so that neither sees the other die
		for _, part := range parts {
			rig.Signal(s.t, part, sig)
		}
	}
	rig.Eventually(s.t, "the tool to die", func() bool { return !tool.Alive() })
	s.expectObject(s3StateKey, "")
	s.run("-- "+apply).Expect(0, "did not finish")
	s.expectApplied(s3StateKey)
}

func frontOrKeeperKilled(s *s3Site) {
	s.prepare(s3Lockings["both"], "")
	for _, mode := range []string{"no-daemon", "daemon"} {
		if mode == "daemon" {
			s.withDaemon()
		}
		parts := map[string]func(*rig.Process) process.ID{"front": frontOf, "keeper": (*rig.Process).Keeper}
		for name, part := range parts {
			p := s.atGate(mode+"-"+name, "exec lockd run --ttl 1h -- "+apply)
			rig.Kill(s.t, part(p))
			p.AwaitGone()
			s.expectFree(s3StateKey)
		}
	}
	s.daemon.AwaitFree(s.leaseName)
}

func (s *s3Site) awaitRenewals(n uint64) {
	s.t.Helper()
	want := s.lockFile(s3LockKey).Lockd.Beat + n
	rig.Eventually(s.t, "renewals", func() bool { return s.lockFile(s3LockKey).Lockd.Beat >= want })
}

func daemonLost(s *s3Site) {
	s.withDaemon()
	s.prepare(byFile, "")
	p := s.atGate("a", shortRun("-- "+apply))
	s.daemon.KillTree()
	s.awaitRenewals(5)
	s.daemon.Launch()
	s.daemon.AwaitReady()
	s.OpenGate("a")
	p.Expect(0)
	s.expectApplied(s3StateKey)
	expectAbsent(s.t, s.run("-- "+plan).Expect(0), "did not finish")
}

func cutOffFromDaemon(s *s3Site) {
	s.withDaemon()
	s.prepare(byFile, "")
	link := rig.NewLink(s.t, s.daemon.Addr)
	first := s.atGate("a", "LOCKD_ADDR="+link.Addr+" "+shortRun("--who first -- "+apply))
	link.SetDown(true)
	s.expectEnd(s.leaseName, lease.EndExpired)
	s.daemon.Lockd("status", s.leaseName).Expect(0, "cannot see")

	second := s.towardGate("b", shortRun("-- "+apply))
	second.AwaitOutput("is held by first")
	s.awaitRenewals(4)
	if s.Has("b.reached") {
		s.t.Fatal("two applies are at work")
	}
	s.OpenGate("a")
	s.AwaitGate(second, "b")
	link.SetDown(false)
	first.Expect(0)
	s.OpenGate("b")
	second.Expect(0, "1 destroyed") // what the first made
	s.expectApplied(s3StateKey)
}

// restoredBackup ends every lease, which says nothing of the run that held it.
func restoredBackup(s *s3Site) {
	s.withDaemon()
	s.prepare(byFile, "")
	first := s.atGate("a", shortRun("--who first -- "+apply))
	s.sh("lockd backup saved").Expect(0)
	s.daemon.KillTree()
	s.withDaemon()
	s.sh("lockd restore saved").Expect(0)

	waited := s.run(fmt.Sprintf("--wait %s -- %s", 2**shortTTL, plan)).Expect(75, "is held by first")
	expectAbsent(s.t, waited, "never removes it")
	first.KillTree()
	s.run("-- "+apply).Expect(0, "replaced the lock that first")
	s.expectApplied(s3StateKey)
}

func forcedAway(s *s3Site) {
	s.using("tofu")
	s.prepare(s3Lockings["both"], "")
	way := s.newLockOutage()
	p := s.atGate("a", way.env+"exec lockd run --ttl 10s -- "+apply)
	id := s.lockFile(s3LockKey).ID
	// A renewal between OpenTofu's read and its delete makes it fail, or on MinIO may write the file anew.
	s.awaitRenewals(1)
	s.run(`-- "$TF" force-unlock -force ` + id).Expect(0)
	const theirs = `{"ID": "theirs"}`
	s.put(s3LockKey, theirs)
	p.Expect(123)
	s.expectObject(s3LockKey, theirs)
	way.expectNoWrite(s.t)
}

func leaseForcedAway(s *s3Site) {
	s.withDaemon()
	s.prepare(byFile, "")
	first := s.atGate("a", shortRun("-- "+apply))
	tool := first.Find(s.tool)
	second := s.towardGate("b", "exec lockd run -- "+apply)
	s.daemon.AwaitWaiters(s.leaseName, 1)
	s.daemon.Lockd("release", s.leaseName, "--force", "--reason", "stuck").Expect(0)
	second.AwaitOutput("Terraform will perform")
	if tool.Alive() {
		s.t.Error("two tools are at work")
	}
	first.Expect(123)
	s.OpenGate("b")
	second.Expect(0)
	s.expectApplied(s3StateKey)
}

package gitlab

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"math/rand"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"testing/quick"
	"time"

	"github.com/lockd/lockd/internal/driver"
	"github.com/lockd/lockd/internal/driver/gitlab/gitlabtest"
	"github.com/lockd/lockd/internal/leaser"
	"github.com/lockd/lockd/pkg/lease"
)

// project is the state "prod" of a stand-in, to which the environment leads.
type project struct {
	*gitlabtest.Server
	t    *testing.T
	said []string
}

func newProject(t *testing.T) *project {
	p := &project{Server: gitlabtest.Start(t), t: t}
	for _, entry := range append(p.Env("prod"), "TF_HTTP_RETRY_WAIT_MIN=0", "GITLAB_CI=") {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
	return p
}

func (p *project) holder(id string) leaser.Holder {
	say := func(format string, args ...any) { p.said = append(p.said, fmt.Sprintf(format, args...)) }
	return leaser.Holder{ID: id, Who: "ci@" + id, Operation: lease.OperationApply, TTL: time.Hour, Say: say}
}

func (p *project) open(request driver.Request) leaser.Lock {
	p.t.Helper()
	target, err := Open(request)
	if err != nil {
		p.t.Fatal(err)
	}
	return target.Lock
}

func (p *project) take(h leaser.Holder) leaser.Session {
	p.t.Helper()
	s, err := p.open(driver.Request{}).Take(p.t.Context(), h)
	if err != nil {
		p.t.Fatal(err)
	}
	return s
}

func (p *project) expectBusy(h leaser.Holder, words string) leaser.Busy {
	p.t.Helper()
	before := p.LockID("prod")
	_, err := p.open(driver.Request{}).Take(p.t.Context(), h)
	busy, isBusy := errors.AsType[*leaser.Busy](err)
	if !isBusy || !strings.Contains(busy.Message, words) || p.LockID("prod") != before {
		p.t.Fatalf("got %v and the lock %q, want a refusal with %q and %q", err, p.LockID("prod"), words, before)
	}
	return *busy
}

// write saves a state as the session's Terraform would, and returns the status.
func (p *project) write(s leaser.Session) int {
	p.t.Helper()
	request, _ := http.NewRequest(http.MethodPost, s.Grant().Env["TF_HTTP_ADDRESS"], strings.NewReader("{}"))
	request.SetBasicAuth(gitlabtest.Username, gitlabtest.Token)
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		p.t.Fatal(err)
	}
	defer reply.Body.Close()
	return reply.StatusCode
}

// history is a daemon that remembers some ended leases.
type history []lease.Ended

func (history) Live(context.Context) ([]lease.Lease, error) { return nil, nil }

func (h history) Ended(_ context.Context, matches func(lease.Ended) bool) (*lease.Ended, error) {
	for _, ended := range h {
		if matches(ended) {
			return &ended, nil
		}
	}
	return nil, nil
}

func TestLockLapsesAtTheDeadlineByGitLabsClock(t *testing.T) {
	p := newProject(t)
	p.Advance(-24 * time.Hour) // by this machine's clock the lock is a day old from the start
	doomed := p.holder("doomed")
	doomed.Deadline = time.Now().Add(time.Hour)
	old := p.take(doomed)

	p.Advance(50 * time.Minute)
	busy := p.expectBusy(p.holder("next"), "ci@doomed (apply)")
	if busy.RetryIn < 8*time.Minute || busy.RetryIn > 11*time.Minute {
		t.Errorf("the lock lapses in %s, want 10m", busy.RetryIn)
	}
	p.Advance(10*time.Minute + 2*time.Second)
	next := p.take(p.holder("next"))
	previous := next.Grant().Previous
	if previous == nil || previous.Who != "ci@doomed" || previous.End != lease.EndExpired {
		t.Errorf("the next run is told of %+v", previous)
	}

	if p.write(old) != http.StatusConflict {
		t.Error("the old run could write")
	}
	err := old.Release(t.Context(), leaser.Ending{})
	if !errors.Is(err, leaser.ErrLost) || p.write(next) != http.StatusOK {
		t.Errorf("the old run's release gave %v, and left the lock %q", err, p.LockID("prod"))
	}
}

func TestLockWithNoDeadlineStaysAndTheRunSaysSo(t *testing.T) {
	p := newProject(t)
	p.take(p.holder("first"))
	if !strings.Contains(fmt.Sprint(p.said), "will not free itself") {
		t.Errorf("the run said %q", p.said)
	}
	p.Advance(1000 * time.Hour)
	p.expectBusy(p.holder("next"), "force-unlock "+p.LockID("prod"))
}

func TestJobsTimeoutIsADeadline(t *testing.T) {
	p := newProject(t)
	t.Setenv("GITLAB_CI", "true")
	t.Setenv("CI_JOB_TIMEOUT", "3600")
	p.take(p.holder("job"))
	p.Advance(65 * time.Minute)
	p.expectBusy(p.holder("next"), "lapses")
	p.Advance(6 * time.Minute)
	p.take(p.holder("next"))
}

func TestDaemonIsBelievedOnlyAboutTheHoldersLease(t *testing.T) {
	for _, c := range []struct {
		operation string
		end       lease.End
		warns     bool
	}{
		{lease.OperationApply, lease.EndExpired, true},
		{lease.OperationApply, lease.EndReleased, false},
		{lease.OperationPlan, lease.EndCrashed, false},
	} {
		p := newProject(t)
		first, next := p.holder("first"), p.holder("next")
		first.Lease.ID = "01ONE"
		p.take(first)
		p.expectBusy(next, "cannot tell")
		next.Daemon = history{{Lease: lease.Lease{ID: "01OTHER"}, End: lease.EndCrashed}}
		p.expectBusy(next, "cannot tell")
		next.Daemon = history{{Lease: lease.Lease{ID: "01ONE", Operation: c.operation}, End: c.end}}
		previous := p.take(next).Grant().Previous
		if (previous != nil) != c.warns {
			t.Errorf("after %s ended as %s, the next run is told of %+v", c.operation, c.end, previous)
		}
	}
}

func TestOthersLocksAreNeverTouched(t *testing.T) {
	p := newProject(t)
	for _, id := range []string{
		"0b9c2d1e-aaaa-bbbb-cccc-0123456789ab", "lockd2_apply_run__1_who", "lockd1_apply_run__-1_who",
		"lockd1_apply___1_who", "lockd1_apply_run__1_\x1b[2J",
	} {
		p.SetLockID("prod", id)
		p.Advance(time.Hour)
		busy := p.expectBusy(p.holder("next"), "a run without lockd")
		if strings.Contains(busy.Message, "\x1b") {
			t.Errorf("%q would reach the terminal", busy.Message)
		}
	}
}

func TestLostReplies(t *testing.T) {
	p := newProject(t)
	p.LoseReplies(1)
	s := p.take(p.holder("run"))
	p.LoseReplies(1)
	err := s.Release(t.Context(), leaser.Ending{})
	if err != nil || p.LockID("prod") != "" {
		t.Fatalf("the release gave %v, and left the lock %q", err, p.LockID("prod"))
	}
	p.LoseReplies(100)
	_, err = p.open(driver.Request{}).Take(t.Context(), p.holder("run"))
	if err == nil || p.LockID("prod") != "" {
		t.Errorf("an attempt with no reply gave %v, and left the lock %q", err, p.LockID("prod"))
	}
}

func TestRunNoticesAForcedUnlock(t *testing.T) {
	for _, successor := range []string{"", "another"} {
		p := newProject(t)
		s := p.take(p.holder("run")).(*session)
		s.poll()
		if s.Status().Lost != nil || p.write(s) != http.StatusOK {
			t.Fatal("a look has cost the run its lock")
		}
		p.SetLockID("prod", successor)
		s.poll()
		if s.Status().Lost == nil || p.write(s) != http.StatusConflict || p.LockID("prod") != successor {
			t.Errorf("the run has %v, and the lock is %q, want %q", s.Status().Lost, p.LockID("prod"), successor)
		}
	}
}

func TestUnansweredPollLeavesNoLock(t *testing.T) {
	p := newProject(t)
	s := p.take(p.holder("run")).(*session)
	p.SetLockID("prod", "")
	p.LoseReplies(1)
	s.poll()
	if p.write(s) != http.StatusConflict {
		t.Error("a look has let the run write again")
	}
	err := s.Release(t.Context(), leaser.Ending{})
	if !errors.Is(err, leaser.ErrLost) || p.LockID("prod") != "" {
		t.Errorf("the release gave %v, and left the lock %q", err, p.LockID("prod"))
	}
}

func TestResumedSessionUnlocks(t *testing.T) {
	p := newProject(t)
	saved := p.take(p.holder("run")).Status().Saved
	err := p.open(driver.Request{}).Resume(p.holder("run"), saved).Release(t.Context(), leaser.Ending{})
	if err != nil || p.LockID("prod") != "" {
		t.Errorf("the release gave %v, and left the lock %q", err, p.LockID("prod"))
	}
}

func TestWayIsClearedForAToolThatLocks(t *testing.T) {
	p := newProject(t)
	p.SetLockID("prod", lockID{operation: "apply", run: "dead", lifetime: time.Second}.String())
	p.Advance(time.Minute)
	s, err := p.open(driver.Request{ToolLocks: true}).Take(t.Context(), p.holder("run"))
	if err != nil || s.Grant().Env != nil || p.LockID("prod") != "" {
		t.Errorf("got %v, and the lock %q", err, p.LockID("prod"))
	}
}

func TestRefusedCredentialsAreLeftToTheTool(t *testing.T) {
	p := newProject(t)
	// The configuration beats the variable, which has the right token.
	target, _ := Open(driver.Request{Config: json.RawMessage(`{"address":null,"password":"wrong"}`)})
	_, err := target.Lock.Take(t.Context(), p.holder("run"))
	_, unsupported := errors.AsType[*leaser.Unsupported](err)
	_, checkErr := target.Check(t.Context())
	if !unsupported || checkErr == nil {
		t.Errorf("taking gave %v, and checking %v", err, checkErr)
	}
}

func TestSettingsThatPassThrough(t *testing.T) {
	for setting, want := range map[string]string{
		"ADDRESS=https://me:secret@example.test/state": "GitLab and its own only",
		"LOCK_ADDRESS=$STATE-other/lock":               "lock_address",
		"UNLOCK_ADDRESS=":                              "unlock_address",
		"LOCK_METHOD=":                                 "lock_method",
		"UNLOCK_METHOD=UNLOCK":                         "unlock_method",
		"RETRY_MAX=often":                              "retry_max",
		"CLIENT_CA_CERTIFICATE_PEM=ca.pem":             "client_ca_certificate_pem",
		"CLIENT_PRIVATE_KEY_PEM=secret":                "client_private_key_pem",
	} {
		t.Run(setting, func(t *testing.T) {
			name, value, _ := strings.Cut(strings.ReplaceAll(setting, "$STATE", newProject(t).Address("prod")), "=")
			t.Setenv("TF_HTTP_"+name, value)
			_, err := Open(driver.Request{})
			if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
				t.Errorf("got %v, want an error that names %s", err, want)
			}
		})
	}
}

func TestBackendThatDoesNotLockNeedsNoHelp(t *testing.T) {
	newProject(t)
	t.Setenv("TF_HTTP_LOCK_ADDRESS", "")
	target, err := Open(driver.Request{})
	if err != nil || target.Name != "" || target.Lock != nil {
		t.Errorf("got %+v, %v", target, err)
	}
}

func TestOwnAuthorityAndHeadersAreUsed(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Private-Token") != "token" {
			w.WriteHeader(http.StatusUnauthorized)
		}
	}))
	defer server.Close()
	p := newProject(t)
	address := server.URL + "/gitlab/api/v4/projects/team%2Finfra/terraform/state/prod"
	t.Setenv("TF_HTTP_ADDRESS", address+"?ID=stale&x=1")
	t.Setenv("TF_HTTP_LOCK_ADDRESS", address+"/lock")
	t.Setenv("TF_HTTP_UNLOCK_ADDRESS", address+"/lock")
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	t.Setenv("TF_HTTP_CLIENT_CA_CERTIFICATE_PEM", string(authority))
	config := json.RawMessage(`{"headers":{"Private-Token":"token"},"retry_max":0}`)
	s, err := p.open(driver.Request{Config: config}).Take(t.Context(), p.holder("run"))
	if err != nil {
		t.Fatal(err)
	}
	want := address + "?ID=" + url.QueryEscape(string(s.Status().Saved)) + "&x=1"
	if s.Grant().Env["TF_HTTP_ADDRESS"] != want {
		t.Errorf("Terraform gets %v, want %s", s.Grant().Env, want)
	}
}

func TestEveryIDFitsAndReadsBack(t *testing.T) {
	plain := regexp.MustCompile(`^[\w.@-]{1,255}$`)
	err := quick.Check(func(operation, run, leaseID, who string, seconds uint32) bool {
		id := lockID{operation, "r" + run, leaseID, time.Duration(seconds) * time.Second, strings.Repeat(who, 9)}
		read, isLockds := parseLockID(id.String())
		return isLockds && read.lifetime == id.lifetime && plain.MatchString(id.probe().String()) &&
			id.probe().String() != id.String()
	}, &quick.Config{Rand: rand.New(rand.NewSource(1))})
	if err != nil {
		t.Error(err)
	}
}

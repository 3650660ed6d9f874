package morning_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/lease"
)

type notification struct{ ID, Event, Name, Text, Who, URL string }

// receiver is a hook that checks signatures.
type receiver struct {
	// hanging makes it take calls and never answer them, and hung counts those.
	hanging atomic.Bool
	hung    atomic.Int64

	mu  sync.Mutex
	got []notification
}

// start returns the configuration that names it.
func (r *receiver) start(t *testing.T, pattern string) string {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, call *http.Request) {
		body, _ := io.ReadAll(call.Body) // the signature vouches for it
		if r.hanging.Load() {
			r.hung.Add(1)
			<-call.Context().Done()
			return
		}
		mac := hmac.New(sha256.New, []byte("the-key"))
		mac.Write(body)
		var n notification
		err := json.Unmarshal(body, &n)
		if err != nil || call.Header.Get("Lockd-Signature") != fmt.Sprintf("sha256=%x", mac.Sum(nil)) {
			t.Errorf("the hook got %s with %v", body, call.Header)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		if !slices.Contains(r.got, n) {
			r.got = append(r.got, n)
		}
	}))
	t.Cleanup(server.Close)
	return fmt.Sprintf("notify: [{match: %q, url: %s/hidden-path, secret: the-key}]", pattern, server.URL)
}

// await waits for just these events, each as "EVENT NAME".
func (r *receiver) await(t *testing.T, want ...string) (got []notification) {
	t.Helper()
	rig.Eventually(t, fmt.Sprint(want), func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		got = slices.Clone(r.got)
		return len(got) >= len(want)
	})
	if !slices.EqualFunc(got, want, func(n notification, w string) bool { return n.Event+" "+n.Name == w }) {
		t.Errorf("the hook got %+v, want %q", got, want)
	}
	return got
}

func TestEachKindOfTroubleIsTold(t *testing.T) {
	var hook receiver
	s := start(t, rig.DaemonOptions{Config: hook.start(t, "prod/**")})
	s.finish("prod/clean", "apply", lease.Outcome{})
	s.finish("dev/other", "apply", crashed)
	s.call(200, "POST /v1/hold/prod/held", `{"for":"1ms"}`)
	s.AwaitFree("prod/held")
	s.finish("prod/a", "apply", crashed)
	s.finish("prod/b", "apply", lease.Outcome{End: lease.EndTimedOut})
	s.acquire("prod/c", "apply")
	s.call(409, "POST /tf/prod/c", `{"version":4}`)
	s.Lockd("release", "--force", "prod/c").Expect(0)
	secret := "Lease-Secret: " + lease.NewSecret()
	s.call(200, "POST /v1/locks/prod/d", `{"ttl":"1s"}`, secret)
	s.AwaitFree("prod/d")
	s.call(204, "DELETE /v1/locks/prod/d", `{"kept_lock":true}`, secret)

	first := hook.await(t, "crashed prod/a", "timed_out prod/b", "refused_write prod/c", "revoked prod/c",
		"expired prod/d", "corrected prod/d")[0]
	if first.Who != "ci@runner" || first.URL != "https://ci.example/jobs/7" ||
		!strings.Contains(first.Text, "did not finish") {
		t.Errorf("the first is %+v", first)
	}
}

func TestNotificationSurvivesAKilledDaemon(t *testing.T) {
	var hook receiver
	hook.hanging.Store(true)
	s := start(t, rig.DaemonOptions{Config: hook.start(t, "**")})
	s.finish("a", "apply", crashed)
	rig.Eventually(t, "a post to hang", func() bool { return hook.hung.Load() > 0 })
	s.finish("b", "apply", crashed)
	s.KillTree()
	log := s.Daemon.Output()
	hook.hanging.Store(false)
	s.Launch()
	hook.await(t, "crashed a", "crashed b")
	if strings.Contains(log+s.Daemon.Output(), "hidden-path") {
		t.Error("the log shows the URL")
	}
}

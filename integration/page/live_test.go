package page_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/internal/describe"
	"github.com/lockd/lockd/pkg/client"
	"github.com/lockd/lockd/pkg/lease"
)

func TestTheListFollowsALockFromHolderToHolder(t *testing.T) {
	d := daemon(t)
	b := open(t, d, "")
	b.sees("#view", "Nothing is held.")

	first := acquire(t, d.Client, "prod/vpc", client.Request{
		Who:       "ci@runner-1",
		Operation: "apply",
		URL:       "https://ci.example.com/runs/1?attempt=2",
	})
	enqueue(t, d, "prod/vpc", "ci@runner-2", "plan")
	b.sees("#view", "1 held · 1 waiting", "prod/vpc", "ci@runner-1 apply",
		"Alive heard", "unless renewed", "1 waiting next: ci@runner-2")
	b.sees(`a[href="https://ci.example.com/runs/1?attempt=2"]`, "ci.example.com/runs/1")

	finish(t, first, lease.Outcome{End: lease.EndCrashed})
	b.sees("tbody", "last apply crashed", "ci@runner-2 plan")
	b.lacks("#view", "waiting")
}

func TestADeadRunFallsSilentAndExpires(t *testing.T) {
	d := daemon(t)
	b := open(t, d, "prod/vpc")
	b.sees("#view", "free", "Nobody has ever held this name")
	// A lease is silent for the last 40% of its TTL, which must be well over the page's longest pause.
	acquire(t, d.Client, "prod/dns", client.Request{TTL: 50 * time.Second}).Detach()
	acquire(t, d.Client, "prod/vpc", client.Request{Who: "ci@runner-1", Operation: "apply", TTL: time.Second}).Detach()
	b.sees("#view", "free", "The last apply did not finish", "ci@runner-1 ended as expired",
		"Nobody holds this name", "Timeline expired")
	b.click(".back")
	b.sees("#view", "1 silent", "prod/dns", "Silent, maybe dead")
}

func TestAnUnwatchedLockIsNotCalledAlive(t *testing.T) {
	d := daemon(t)
	info := strings.NewReader(`{"ID": "0b8e6f0c-3f4e-4d55-9d0e-6f1d2c3b4a59", "Who": "ci@far"}`)
	lock := rig.Must(http.NewRequest("LOCK", d.Addr+"/tf/prod/vpc", info))(t)
	response, err := http.DefaultClient.Do(lock)
	if err != nil {
		t.Fatal(err)
	}
	response.Body.Close()
	b := open(t, d, "prod/vpc")
	b.sees("#holders", "ci@far", "Unwatched", "lockd cannot tell whether it is alive")
	got := b.text("#holders button")
	if got != "Force release…" {
		t.Errorf("the buttons are %q, but no cancel can reach this holder", got)
	}
}

func TestTimesGoByTheDaemonsClock(t *testing.T) {
	d := daemon(t)
	hold(t, d.Client, "prod/vpc", "release-bot", "")
	b := newTab(t)
	b.beforeEachPage(`{
		const skewed = ((now) => () => now() + 5 * 3600e3)(Date.now);
		Date = class extends Date {
			constructor(...given) { super(...(given.length ? given : [skewed()])); }
			static now = skewed;
		};
	}`)
	b.visit(d, "")
	b.sees("tbody", "On hold")
	first := b.text("tbody")
	if !regexp.MustCompile(`placed (\dm ?)?(\d+s )?ago (2h|1h 5\dm)$`).MatchString(first) {
		t.Errorf("a new hold of 2h, in a browser that is 5h fast, shows as %q", first)
	}
	b.await("the times to run on", func() bool { return b.text("tbody") != first })
}

func TestDurationsReadAsOnTheCommandLine(t *testing.T) {
	b := open(t, daemon(t), "")
	durations := []string{
		"-5s", "0s", "3s", "59.6s", "60s", "83s", "59m59.7s", "1h", "1h59m40s", "25h5m", "47h59m", "48h", "8784h",
	}
	for _, text := range durations {
		d := rig.Must(time.ParseDuration(text))(t)
		got := evaluate[string](b, `import("./ui/words.js").then((words) => words.span(%d))`, d.Milliseconds())
		want := describe.Span(d)
		if strings.ReplaceAll(got, " ", "") != strings.ReplaceAll(want, " ", "") {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func TestTheTimelineShowsHowEachLeaseEnded(t *testing.T) {
	d := daemon(t)
	run := func(who string) *client.Lease {
		return acquire(t, d.Client, "prod/vpc", client.Request{Who: who, Operation: "apply"})
	}
	for i := range 20 {
		finish(t, run(fmt.Sprintf("clean-%02d", i)), lease.Outcome{})
	}
	finish(t, run("failer"), lease.Outcome{ExitCode: 1})
	finish(t, run("dawdler"), lease.Outcome{End: lease.EndTimedOut})
	finish(t, run("crasher"), lease.Outcome{End: lease.EndCrashed})
	run("victim")
	rig.Must(d.Client.Revoke(t.Context(), "prod/vpc", lease.Intervention{Who: "ops", Reason: "stuck"}))(t)

	b := open(t, d, "prod/vpc")
	b.sees("#timeline", "revoked", "victim", "by ops: stuck", "crashed", "crasher",
		"timed out", "dawdler", "released", "failer", "exit 1", "clean-19")
	b.sees("#warning", "The last apply did not finish", "victim ended as revoked")
	b.awaitCount("#timeline li.bad", 3)
	b.lacks("#timeline", "clean-00")
	b.click("#older")
	b.sees("#timeline", "clean-00")
	b.awaitCount("#older", 0)

	finish(t, run("mender"), lease.Outcome{})
	b.sees("#timeline", "mender", "victim")
	b.awaitCount("#warning", 0)
}

func TestADaemonThatIsDownIsNotAnEmptyList(t *testing.T) {
	d := daemon(t)
	list, name := open(t, d, ""), open(t, d, "prod/vpc")
	list.sees("#view", "Nothing is held")
	name.sees("#view", "free")
	d.KillTree()
	for _, b := range []*tab{list, name} {
		b.sees("body", "Not live", "lockd cannot be reached. Locks may be held.")
		for _, lie := range []string{"Nothing is held", "free", "Nobody"} {
			b.lacks("#view", lie)
		}
	}
	d.Launch()
	d.AwaitReady()
	hold(t, d.Client, "prod/vpc", "release-bot", "")
	for _, b := range []*tab{list, name} {
		b.sees("body", "Live", "release-bot")
		b.awaitCount("#trouble p", 0)
	}
}

func TestADaemonThatHangsLeavesWhatWasLastSeen(t *testing.T) {
	d := daemon(t)
	acquire(t, d.Client, "prod/vpc", client.Request{Who: "ci@runner-1"})
	b := open(t, d, "prod/vpc")
	b.awaitCount("#holders button:not([aria-disabled])", 2)
	d.Signal(syscall.SIGSTOP)
	b.sees("main", "lockd did not answer within 10s", "What follows was seen at", "ci@runner-1")
	b.awaitCount("#holders button[aria-disabled=true]", 2)
	d.Signal(syscall.SIGCONT)
	b.awaitCount("#holders button:not([aria-disabled])", 2)
}

func TestAStoreThatIsDownIsNamed(t *testing.T) {
	t.Parallel()
	broken := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		panic(http.ErrAbortHandler)
	}))
	t.Cleanup(broken.Close)
	store := "consul://" + strings.TrimPrefix(broken.URL, "http://") + "/lockd"
	d := rig.LaunchDaemon(t, rig.DaemonOptions{Store: store})
	d.AwaitOutput("serving")
	b := open(t, d, "")
	b.sees("#trouble", "the store is unavailable", "Locks may be held")
	got := b.text("#view")
	if got != "Locks" {
		t.Errorf("with no store, the list shows %q", got)
	}
}

func TestAHiddenTabRests(t *testing.T) {
	d := daemon(t)
	hidden := open(t, d, "")
	hidden.sees("#view", "Nothing is held")
	evaluate[chromedp.Void](hidden,
		`addEventListener("visibilitychange", () => { window.hiddenAt ??= performance.now(); })`)
	hidden.setWindow("minimized")
	hidden.await("the tab to be hidden", func() bool { return evaluate[bool](hidden, `document.hidden`) })

	// Another tab measures out the time in which it would have asked twice.
	hold(t, d.Client, "prod/vpc", "release-bot", "")
	shown := open(t, d, "")
	shown.await("three rounds", func() bool { return len(shown.calls()) > 9 })
	n := evaluate[int](hidden, `performance.getEntriesByType("resource").filter((r) => r.startTime > hiddenAt).length`)
	if n > 0 {
		t.Errorf("the hidden tab made %d calls", n)
	}
	hidden.setWindow("normal")
	hidden.sees("#view", "release-bot")
}

package page_test

import (
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/client"
	"github.com/lockd/lockd/pkg/lease"
)

func crash(t *testing.T, d *rig.Daemon, name string) {
	t.Helper()
	l := acquire(t, d.Client, name, client.Request{Who: "ci@runner-1", Operation: "apply"})
	finish(t, l, lease.Outcome{End: lease.EndCrashed, Detail: "out of memory"})
}

func post(t *testing.T, address, body string) {
	t.Helper()
	request := rig.Must(http.NewRequest(http.MethodPost, address, strings.NewReader(body)))(t)
	request.Header.Set("Content-Type", "application/json")
	answer := rig.Do(t, request)
	if answer.Status != http.StatusOK {
		t.Fatalf("%s gave %d", address, answer.Status)
	}
}

func TestUncleanEndingsAreFoundAndAcknowledged(t *testing.T) {
	d := daemon(t)
	crash(t, d, "dev/vpc")
	crash(t, d, "prod/vpc")
	finish(t, acquire(t, d.Client, "prod/dns", client.Request{Operation: "apply"}), lease.Outcome{})
	b := open(t, d, "")
	b.sees("#notices", "The last apply did not finish on 2 names")
	b.fill("#search", "VPC prod")
	b.lists("prod/vpc")
	b.fill("#search", "prod/d")
	b.sees("#others", "prod/dns")

	b.click("#to-unclean")
	b.sees("#view", "dev/vpc", "crashed", "ci@runner-1", "out of memory", "prod/vpc")
	b.click("[name=ack]")
	b.fill("[name=reason]", "   "+kb.Enter)
	b.sees("dialog [role=alert]", "Give a reason")
	b.fill("[name=reason]", "no drift"+kb.Enter)
	b.sees("#outcome", "Acknowledged the ending on dev/vpc")
	b.awaitCount(".unclean", 1)

	b.click(".unclean .name")
	b.sees("#warning", "did not finish", "out of memory", "Acknowledge")
	b.lacks("#outcome", "Acknowledged")

	b.click("#to-history")
	b.sees("#timeline", "prod/dns", "prod/vpc", "dev/vpc", "acknowledged by the page: no drift")
	b.click("#only-unclean")
	b.awaitCount("#timeline li", 2)
	b.fill("[name=prefix]", "prod/"+kb.Enter)
	b.awaitCount("#timeline li", 1)
}

func TestFreezeAndThaw(t *testing.T) {
	d := daemon(t)
	b := open(t, d, "")
	b.click("#to-freezes")
	b.sees("#view", "Nothing is frozen")
	b.click("[name=freeze]")
	b.fill("[name=pattern]", "prod/**")
	b.fill("[name=reason]", "end of quarter")
	for _, typed := range []string{"1 30m", "1M", "0s"} {
		b.fill("[name=for]", typed+kb.Enter)
		b.sees("dialog [role=alert]", "“"+typed+"” is not a length of time")
	}
	b.fill("[name=for]", "400d"+kb.Enter)
	b.sees("dialog [role=alert]", "The longest is 366 days")
	b.fill("[name=for]", "3d"+kb.Enter)
	b.sees(".freeze", "prod/** is frozen for another 3 days", "end of quarter")

	enqueue(t, d, "prod/vpc", "ci@runner-1", "apply")
	open(t, d, "prod/vpc").sees("#view", "frozen", "end of quarter", "ci@runner-1", "kept out by the freeze")
	b.click("[name=thaw]")
	b.click("dialog [type=submit]")
	b.sees("main", "Ended the freeze of prod/**", "Nothing is frozen")
	d.AwaitHolder("prod/vpc")
}

func TestARestartIsNoSignOfLife(t *testing.T) {
	d := daemon(t)
	l := acquire(t, d.Client, "prod/vpc", client.Request{TTL: time.Hour})
	l.Detach()
	d.Crash()
	b := open(t, d, "")
	b.sees("tbody", "Not heard from since the daemon started")
	d.Lockd("status", "prod/vpc").Expect(0, "not heard from since")
	rig.Must(d.Client.Resume(t.Context(), "prod/vpc", l.Secret))(t).Detach()
	b.sees("tbody", "Alive")
}

func TestAPausedProcessIsNotCalledAlive(t *testing.T) {
	d := daemon(t)
	watched := rig.Start(t, exec.Command("sleep", "600"))
	post(t, d.Addr+"/v1/locks/prod/vpc", fmt.Sprintf(`{"pid": %d}`, watched.Process.Pid))
	watched.Signal(syscall.SIGSTOP)
	b := open(t, d, "prod/vpc")
	b.sees("#holders", "Paused")
	watched.Signal(syscall.SIGCONT)
	b.sees("#holders", "Alive")
}

func TestTheConnectionIsShownAsItIs(t *testing.T) {
	d := daemon(t)
	dots, search := open(t, d, "a/../b"), open(t, d, "")
	evaluate[string](search, `location.hash = "search=nothing&thorough=yes"`)
	search.sees("#view", "No name in use matches")
	for _, b := range []*tab{open(t, d, "a//b"), dots} {
		b.sees("#connection, #trouble", "Live", "Refused", "segment")
	}
	d.KillTree()
	search.sees("#connection", "Not live")
	dots.sees("#connection", "Not live")
}

func TestALongListKeepsItsWayBackAndItsWarning(t *testing.T) {
	d := daemon(t)
	for i := range 101 {
		hold(t, d.Client, fmt.Sprintf("stack/%03d", i), "bot", "")
	}
	b := open(t, d, "")
	b.click("#next")
	b.sees("tbody", "stack/050")
	b.do(chromedp.Reload())
	b.click("#previous")
	b.sees("tbody", "stack/000")

	d.KillTree()
	b.sees("#trouble", "Not live")
	evaluate[chromedp.Void](b, `scrollTo(0, document.body.scrollHeight)`)
	const inView = `scrollY > innerHeight && document.querySelector("#trouble p").getBoundingClientRect().top >= 0`
	if !evaluate[bool](b, inView) {
		t.Error("the warning has scrolled away")
	}
}

func TestTheOutcomeStaysWithItsLock(t *testing.T) {
	d := daemon(t)
	b := open(t, d, "prod/vpc")
	b.click("[name=hold]")
	b.fill("[name=reason]", "a drill"+kb.Enter)
	b.sees("#outcome", "Placed a hold")
	evaluate[string](b, `location.hash = "name=prod/dns"`)
	b.sees("h1", "prod/dns")
	b.lacks("main", "Placed a hold")
}

func TestSigningOutLeavesNoTrace(t *testing.T) {
	d := guardedDaemon(t)
	b := open(t, d, "prod/dns")
	b.signIn(tokenOf("write"))
	b.click("[name=hold]")
	b.fill("[name=reason]", "a drill"+kb.Tab+"first-person"+kb.Enter)
	b.sees("#outcome", "Placed a hold")
	b.click("#sign-out")
	b.sees("#view", "Sign in")
	left := evaluate[string](b, `JSON.stringify([sessionStorage, location.href, document.documentElement.innerHTML,
		[...document.querySelectorAll("input")].map((input) => input.value)])`)
	for _, trace := range []string{"first-person", "write-bot", "prod/dns"} {
		if strings.Contains(left, trace) {
			t.Errorf("the tab still holds %q", trace)
		}
	}
	b.signIn(tokenOf("admin"))
	b.click(`a[href="#name=prod/vpc"]`)
	b.click("[name=cancel]")
	who := evaluate[string](b, `document.querySelector("[name=who]").value`)
	if who != "" {
		t.Errorf("the next person is offered the name %q", who)
	}
}

func TestAHoldWhoseAnswerWasLostTakesNewValues(t *testing.T) {
	d := daemon(t)
	b := newTab(t)
	b.beforeEachPage(`{
		const real = fetch;
		let lost = false;
		fetch = async (address, request) => {
			const response = await real(address, request);
			if (lost || request.method !== "POST") return response;
			lost = true;
			throw new TypeError("the answer was lost");
		};
	}`)
	b.visit(d, "prod/vpc")
	b.click("[name=hold]")
	b.fill("[name=reason]", "old reason"+kb.Enter)
	b.sees("dialog [role=alert]", "No answer")
	b.fill("[name=for]", "5h")
	b.fill("[name=reason]", "new reason"+kb.Enter)
	b.sees("#outcome", "Placed a hold")
	h := d.AwaitHolder("prod/vpc")
	if h.Reason != "new reason" || h.TTL != lease.Duration(5*time.Hour) {
		t.Errorf("the hold is %+v", h)
	}
}

func TestWaitersAndTimeoutsAreShownInFull(t *testing.T) {
	d := daemon(t)
	acquire(t, d.Client, "prod/vpc", client.Request{TTL: 10 * time.Hour, Timeout: 2*time.Hour + 30*time.Minute})
	go func() {
		request := client.Request{Wait: client.Forever, Reason: "hotfix", URL: "https://ci.example.com/runs/9"}
		_, _ = d.Client.Acquire(t.Context(), "prod/vpc", request) // it waits until the test ends
	}()
	b := open(t, d, "prod/vpc")
	b.sees("#queue", "hotfix", "ci.example.com/runs/9")
	b.sees(".left", "2h", "until its timeout")
}

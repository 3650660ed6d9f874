package page_test

import (
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/client"
	"github.com/lockd/lockd/pkg/lease"
)

func (b *tab) tabTo(selector string) {
	b.t.Helper()
	b.awaitCount(selector, 1)
	for range 20 {
		b.press(kb.Tab)
		if b.hasFocus(selector) {
			return
		}
	}
	b.t.Fatalf("Tab does not reach %s", selector)
}

func (b *tab) hasFocus(selector string) bool {
	b.t.Helper()
	return evaluate[bool](b, `document.activeElement.matches(%q)`, selector)
}

func (b *tab) awaitFocus(selector string) {
	b.t.Helper()
	b.await(selector+" to have the focus", func() bool { return b.hasFocus(selector) })
}

func TestHoldAndReleaseByKeyboardAlone(t *testing.T) {
	d := daemon(t)
	b := open(t, d, "")
	b.sees("#view", "Nothing is held")
	// KeyEvent would type the slash even though the page takes it.
	slash := input.DispatchKeyEventParams{Type: "keyDown", Key: "/", Text: "/"}
	rig.Must(chromedp.Call(b.ctx, input.DispatchKeyEvent, slash))(t)
	b.press("prod/vpc" + kb.Enter)
	b.sees("#open", "prod/vpc")
	b.tabTo("#open")
	b.press(kb.Enter)
	b.tabTo("[name=hold]")
	b.press(kb.Enter)
	b.awaitFocus("[name=for]")
	b.press(kb.End + " 30 min" + kb.Tab + "a freeze" + kb.Tab + "release-bot" + kb.Enter)
	b.sees("main", "Placed a hold", "release-bot", "a freeze", "On hold")
	h := d.AwaitHolder("prod/vpc")
	if !h.Hold || h.TTL != lease.Duration(90*time.Minute) || h.Who != "release-bot" || h.Reason != "a freeze" {
		t.Errorf("the holder is %+v", h)
	}

	b.awaitFocus("h1")
	b.tabTo("[name=unhold]")
	b.press(kb.Enter)
	b.awaitFocus("[name=reason]")
	held := input.DispatchKeyEventParams{Type: "keyDown", Key: "Enter", Text: "\r", AutoRepeat: new(true)}
	rig.Must(chromedp.Call(b.ctx, input.DispatchKeyEvent, held))(t)
	if b.count("dialog[open] [type=submit]:not([aria-disabled])") == 0 {
		t.Fatal("an Enter that was held down confirmed the dialog")
	}
	b.press(kb.Escape)
	b.awaitFocus("[name=unhold]")
	b.press(kb.Enter)
	b.awaitFocus("[name=reason]")
	b.press("thawed" + kb.Enter)
	b.sees("main", "Released the hold of release-bot", "Nobody holds this name", "released", "by release-bot: thawed")
}

func TestFocusOutlivesUpdatesButNeverPassesToASuccessor(t *testing.T) {
	d := daemon(t)
	first := acquire(t, d.Client, "m", client.Request{Who: "first"})
	above := acquire(t, d.Client, "b", client.Request{Who: "leaver"})
	b := open(t, d, "")
	b.tabTo(`a[href="#name=m"]`)
	hold(t, d.Client, "a", "joiner", "")
	finish(t, above, lease.Outcome{})
	hold(t, d.Client, "z", "joiner", "")
	b.sees("tbody", "joiner", "first", "joiner")
	b.press(kb.Enter)

	b.tabTo("[name=cancel]")
	enqueue(t, d, "m", "second", "apply")
	b.sees("#queue", "second apply waiting for")
	if !b.hasFocus("[name=cancel]") {
		t.Error("an update took the focus from a button")
	}
	finish(t, first, lease.Outcome{})
	b.sees("#holders", "second")
	if !b.hasFocus("h1") {
		t.Error("the focus did not go to the heading when its lease ended")
	}
}

func TestCancelStopsARealRun(t *testing.T) {
	d := daemon(t)
	run := d.Lockd("run", "prod/vpc", "--", "sh", "-c", "echo started; exec sleep 600")
	run.AwaitOutput("started")
	b := open(t, d, "prod/vpc")
	b.click("[name=cancel]")
	b.sees("dialog", "Cancel run: prod/vpc", d.AwaitHolder("prod/vpc").ID)
	b.press("wrong branch" + kb.Enter)
	run.Expect(130, "wrong branch")
	b.sees("#timeline", "cancelled by the page: wrong branch")
}

func TestAForcedReleaseNeedsAReasonAndConsent(t *testing.T) {
	d := daemon(t)
	l := acquire(t, d.Client, "prod/vpc", client.Request{Who: "ci@runner-1", Operation: "apply"})
	b := open(t, d, "prod/vpc")
	b.click("[name=revoke]")
	b.sees("dialog", "Force release: prod/vpc", "ci@runner-1", l.ID)
	b.click("dialog [type=submit]")
	b.awaitFocus("[name=reason]")
	b.press("stuck" + kb.Enter)
	b.awaitFocus("[name=sure]")
	if len(d.Status("prod/vpc").Holders) != 1 {
		t.Fatal("the lease was revoked without consent")
	}
	b.press(" ")
	b.click("dialog [type=submit]")
	b.sees("#outcome", "Revoked the lease of ci@runner-1")
	ended := d.AwaitFree("prod/vpc")
	if ended.End != lease.EndRevoked || ended.Detail != "by the page: stuck" {
		t.Errorf("the lease ended as %s, %q", ended.End, ended.Detail)
	}
}

func TestNoButtonStrikesASuccessor(t *testing.T) {
	d := daemon(t)
	b := newTab(t)
	for _, verb := range []string{"cancel", "revoke", "unhold"} {
		take := func(who string) {
			if verb == "unhold" {
				hold(t, d.Client, verb, who, "")
			} else {
				acquire(t, d.Client, verb, client.Request{Who: who})
			}
		}
		take("first")
		b.visit(d, verb)
		b.click("[name=" + verb + "]")
		b.awaitFocus("[name=reason]")
		b.press("too late")
		_, err := d.Client.Revoke(t.Context(), verb, lease.Intervention{})
		if err != nil {
			t.Fatal(err)
		}
		take("successor")
		b.sees("#holders", "successor")
		if verb == "revoke" {
			b.click("[name=sure]")
		}
		b.click("dialog [type=submit]")
		b.sees("#outcome", "The lease of first had already ended, so nothing was changed.")
		b.awaitFocus("h1")
		holders := d.Status(verb).Holders
		if len(holders) != 1 || holders[0].Stop != nil {
			t.Errorf("after %s, the holders are %+v", verb, holders)
		}
	}
}

func TestARefusedHoldSaysWhyAndKeepsWhatWasTyped(t *testing.T) {
	d := daemon(t)
	b := open(t, d, "prod/vpc")
	b.click("[name=hold]")
	b.fill("[name=for]", "45")
	b.fill("[name=reason]", "a freeze"+kb.Enter)
	b.sees("dialog [role=alert]", "“45” is not a length of time")

	l := acquire(t, d.Client, "prod/vpc", client.Request{Who: "ci@runner-1"})
	b.fill("[name=for]", "45m"+kb.Enter)
	b.sees("dialog [role=alert]", "prod/vpc is held by ci@runner-1")

	finish(t, l, lease.Outcome{})
	d.KillTree()
	b.press(kb.Enter)
	b.sees("dialog [role=alert]", "lockd cannot be reached", "trying again is safe")

	d.Launch()
	d.AwaitReady()
	b.press(kb.Enter)
	b.sees("#holders", "a freeze", "On hold")
}

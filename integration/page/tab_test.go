// Package page_test drives the page, served by the real lockd, in headless Chromium.
package page_test

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"

	"github.com/lockd/lockd/integration/internal/programs"
	"github.com/lockd/lockd/integration/internal/rig"
)

// One browser serves all tests, each in a window of its own.
var chromium struct {
	start sync.Once
	ctx   context.Context
	stop  context.CancelFunc
	err   error
}

func TestMain(m *testing.M) {
	m.Run()
	if chromium.stop != nil {
		chromium.stop()
	}
}

func startBrowser(path string) {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WindowSize(1200, 900),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("disable-quic", true),
		chromedp.Flag("ignore-certificate-errors-spki-list", testCertificatePin()),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeBrowser := chromedp.NewContext(allocator)
	chromium.ctx, chromium.stop, chromium.err = ctx, func() { closeBrowser(); stop() }, chromedp.Do(ctx)
}

// tab fails its test if a script throws, or the page breaks its own security policy.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func newTab(t *testing.T) *tab {
	t.Helper()
	path := programs.Find(t, "chromium")
	chromium.start.Do(func() { startBrowser(path) })
	if chromium.err != nil {
		t.Fatal(chromium.err)
	}
	ctx, closeTab := chromedp.NewContext(chromium.ctx)
	var watching sync.WaitGroup
	t.Cleanup(func() { closeTab(); watching.Wait() })
	messages := chromedp.Console(ctx)
	watching.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			if message.IsException() || message.Source == "security" {
				t.Errorf("the console says: %v", message)
			}
		}
	})
	return &tab{t, ctx}
}

// open shows a name in a new tab, or the list if name is empty.
func open(t *testing.T, d *rig.Daemon, name string) *tab {
	t.Helper()
	b := newTab(t)
	b.visit(d, name)
	return b
}

func (b *tab) visit(d *rig.Daemon, name string) {
	b.t.Helper()
	b.do(chromedp.Navigate("about:blank"), chromedp.Navigate(d.Addr+"/#name="+url.QueryEscape(name)))
}

// beforeEachPage runs a script ahead of the page's own.
func (b *tab) beforeEachPage(script string) {
	b.t.Helper()
	params := page.AddScriptToEvaluateOnNewDocumentParams{Source: script}
	rig.Must(chromedp.Call(b.ctx, page.AddScriptToEvaluateOnNewDocument, params))(b.t)
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, rig.Patience)
	defer cancel()
	err := chromedp.Do(ctx, steps...)
	if err != nil {
		b.t.Fatalf("%v; the page says:\n%s", err, b.text("body"))
	}
}

func evaluate[T any](b *tab, format string, args ...any) T {
	b.t.Helper()
	action := chromedp.Evaluate[T](fmt.Sprintf(format, args...), chromedp.EvalAwaitPromise)
	return rig.Must(chromedp.Run(b.ctx, action))(b.t)
}

// text returns what the elements show, with each run of white space as one space.
func (b *tab) text(selector string) string {
	b.t.Helper()
	text := evaluate[string](b, `[...document.querySelectorAll(%q)].map((e) => e.innerText).join(" ")`, selector)
	return strings.Join(strings.Fields(text), " ")
}

func (b *tab) count(selector string) int {
	b.t.Helper()
	return evaluate[int](b, `document.querySelectorAll(%q).length`, selector)
}

func (b *tab) await(what string, done func() bool) {
	b.t.Helper()
	poll := time.NewTicker(50 * time.Millisecond)
	defer poll.Stop()
	for deadline := time.Now().Add(rig.Patience); !done(); <-poll.C {
		if time.Now().After(deadline) {
			b.t.Fatalf("gave up waiting for %s; the page says:\n%s", what, b.text("body"))
		}
	}
}

// sees waits until the elements show all of texts at once, in this order.
func (b *tab) sees(selector string, texts ...string) {
	b.t.Helper()
	b.await(fmt.Sprintf("%s to show %q", selector, texts), func() bool {
		rest, found := b.text(selector), true
		for i := 0; found && i < len(texts); i++ {
			_, rest, found = strings.Cut(rest, texts[i])
		}
		return found
	})
}

func (b *tab) awaitCount(selector string, n int) {
	b.t.Helper()
	b.await(fmt.Sprintf("%d of %s", n, selector), func() bool { return b.count(selector) == n })
}

func (b *tab) lacks(selector, text string) {
	b.t.Helper()
	got := b.text(selector)
	if strings.Contains(got, text) {
		b.t.Errorf("%s shows %q: %s", selector, text, got)
	}
}

func (b *tab) click(selector string) {
	b.t.Helper()
	b.do(chromedp.Click(chromedp.CSS(selector)))
}

// press types on whatever has the focus.
func (b *tab) press(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

// fill types over what a field holds.
func (b *tab) fill(selector, text string) {
	b.t.Helper()
	b.click(selector)
	evaluate[chromedp.Void](b, `document.activeElement.select()`)
	b.press(text)
}

// calls returns the addresses of the API that the page has asked for, oldest first.
func (b *tab) calls() []string {
	b.t.Helper()
	return evaluate[[]string](b, `performance.getEntriesByType("resource")
		.filter((r) => r.initiatorType === "fetch").map((r) => r.name)`)
}

func (b *tab) setWindow(state browser.WindowState) {
	b.t.Helper()
	window := rig.Must(chromedp.Call(b.ctx, browser.GetWindowForTarget, browser.GetWindowForTargetParams{}))(b.t)
	bounds := browser.SetWindowBoundsParams{WindowID: window.WindowID, Bounds: &browser.Bounds{WindowState: state}}
	rig.Must(chromedp.Call(b.ctx, browser.SetWindowBounds, bounds))(b.t)
}

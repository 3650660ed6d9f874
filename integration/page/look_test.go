package page_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/client"
	"github.com/lockd/lockd/pkg/lease"
)

var screenshots = flag.String("screenshots", "", "a folder in which TestLooks saves what it sees")

// busyTeam gives a daemon some of everything that the page shows.
func busyTeam(t *testing.T, d *rig.Daemon) {
	run := func(name string, runner int, operation string, r client.Request) *client.Lease {
		r.Who, r.Operation, r.TTL = fmt.Sprintf("ci@runner-%d", runner), operation, time.Duration(52+runner)*time.Second
		r.URL = fmt.Sprintf("https://ci.example.com/runs/%d", 4800+7*runner)
		return acquire(t, d.Client, name, r)
	}
	finish(t, run("prod/network", 1, "apply", client.Request{}), lease.Outcome{})
	finish(t, run("prod/network", 4, "plan", client.Request{}), lease.Outcome{ExitCode: 1})
	finish(t, run("prod/network", 6, "apply", client.Request{}), lease.Outcome{End: lease.EndCrashed, ExitCode: 137})
	run("prod/network", 7, "apply", client.Request{SoftTimeout: 15 * time.Minute, Timeout: 20 * time.Minute})
	enqueue(t, d, "prod/network", "drift-check", "plan")
	enqueue(t, d, "prod/network", "ci@runner-9", "apply")
	hold(t, d.Client, "prod/database", "release-bot", "Freeze for the failover drill")
	run("prod/dns", 2, "plan", client.Request{Shared: true})
	run("prod/dns", 3, "plan", client.Request{Shared: true})
	run("staging/cluster", 5, "destroy", client.Request{})
	rig.Must(d.Client.Cancel(t.Context(), "staging/cluster", lease.Intervention{Who: "release-bot"}))(t)
	freeze := lease.FreezeRequest{
		Pattern: "billing/**", For: lease.Duration(72 * time.Hour), Who: "release-bot", Reason: "End of quarter",
	}
	rig.Must(d.Client.Freeze(t.Context(), freeze))(t)
	if *screenshots != "" { // it takes a while to look dead
		run("staging/search", 8, "apply", client.Request{}).Detach()
		enqueue(t, d, "staging/search", "ci@runner-11", "apply")
	}
}

// worstContrast is the lowest WCAG contrast ratio of any text with what is behind it.
const worstContrast = `(() => {
	const pen = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
	const paint = (colour) => {
		pen.clearRect(0, 0, 1, 1);
		pen.fillStyle = colour;
		pen.fillRect(0, 0, 1, 1);
		return [...pen.getImageData(0, 0, 1, 1).data];
	};
	const linear = (c) => (c /= 255) <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4;
	const light = ([r, g, b]) => 0.2126 * linear(r) + 0.7152 * linear(g) + 0.0722 * linear(b) + 0.05;
	const behind = (e) => {
		const colour = paint(getComputedStyle(e).backgroundColor);
		return colour[3] ? colour : behind(e.parentElement);
	};
	return Math.min(...[...document.querySelectorAll("body *")].map((e) => {
		const ratio = light(paint(getComputedStyle(e).color)) / light(behind(e));
		return Math.max(ratio, 1 / ratio);
	}));
})()`

func (b *tab) fitsItsWindow() {
	b.t.Helper()
	over := evaluate[int](b, `document.documentElement.scrollWidth - innerWidth`)
	if over > 0 {
		b.t.Errorf("the page is %d pixels wider than its window", over)
	}
}

func (b *tab) screenshot(name string) {
	b.t.Helper()
	if *screenshots == "" {
		return
	}
	image := rig.Must(chromedp.Run(b.ctx, chromedp.FullScreenshot(100)))(b.t)
	err := os.WriteFile(filepath.Join(*screenshots, name+".png"), image, 0o644)
	if err != nil {
		b.t.Fatal(err)
	}
}

func TestLooks(t *testing.T) {
	d := daemon(t)
	busyTeam(t, d)
	b := open(t, d, "")
	if *screenshots != "" {
		b.sees("#view", "Silent")
	}
	inspect := func(view string) {
		backgrounds := map[string]bool{}
		for _, theme := range []string{"light", "dark"} {
			media := emulation.SetEmulatedMediaParams{
				Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: theme}},
			}
			rig.Must(chromedp.Call(b.ctx, emulation.SetEmulatedMedia, media))(t)
			backgrounds[evaluate[string](b, `getComputedStyle(document.body).backgroundColor`)] = true
			ratio := evaluate[float64](b, "%s", worstContrast)
			if ratio < 4.5 {
				t.Errorf("%s, %s: some text has a contrast of %.2f, want 4.5", view, theme, ratio)
			}
			for _, width := range []int64{340, 1200} {
				b.do(chromedp.EmulateViewport(width, 520, chromedp.EmulateScale(1.5)))
				b.fitsItsWindow()
				b.screenshot(fmt.Sprintf("%s-%s-%d", view, theme, width))
			}
		}
		if len(backgrounds) != 2 {
			t.Errorf("%s has the same background in both themes", view)
		}
	}
	b.sees("#view", "prod/database", "On hold", "prod/dns", "shared", "and 1 more",
		"prod/network", "staging/cluster", "Stopping")
	inspect("list")
	b.click(`a[href="#name=prod/network"]`)
	b.sees("#view", "Asked to stop in", "Times out in", "Timeline")
	inspect("name")
	b.click("[name=revoke]")
	b.sees("dialog", "Force release")
	inspect("dialog")
	for view, text := range map[string]string{"unclean": "crashed", "history": "crashed", "freezes": "End of quarter"} {
		evaluate[string](b, `location.hash = "view=%s"`, view)
		b.sees("#views [aria-current], #view", strings.ToUpper(view[:1])+view[1:], text)
		inspect(view)
	}
}

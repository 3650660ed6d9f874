package page_test

import (
	"fmt"
	"net/url"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/lease"
)

// lists waits until the list has just these names.
func (b *tab) lists(names string) {
	b.t.Helper()
	b.await("the names "+names, func() bool { return b.text("tbody .name") == names })
}

func TestSearchOfAShortListMatchesAnywhere(t *testing.T) {
	d := daemon(t)
	hold(t, d.Client, "prod/VPC", "release-bot", "a freeze")
	hold(t, d.Client, "prod/dns", "drift-check", "")
	hold(t, d.Client, "staging/vpc", "drift-check", "")
	b := open(t, d, "")
	searches := map[string]string{"vpc": "prod/VPC staging/vpc", " Drift prod": "prod/dns", "freeze": "prod/VPC"}
	for search, names := range searches {
		b.fill("#search", search)
		b.lists(names)
	}
	b.fill("#search", "dev/vpc")
	b.sees("#view", "Open dev/vpc", "No name in use matches")
	b.click("#open")
	b.sees("#view", "dev/vpc free")
	evaluate[chromedp.Void](b, `history.back()`)
	b.sees("#view", "Open dev/vpc")
	got := evaluate[string](b, `document.getElementById("search").value`)
	if got != "dev/vpc" {
		t.Errorf("after Back, the search box holds %q", got)
	}
}

func TestTenThousandNames(t *testing.T) {
	d := daemon(t)
	const names, workers = 10_000, 50
	var filling sync.WaitGroup
	for worker := range workers {
		filling.Go(func() {
			for i := worker; i < names; i += workers {
				request := lease.HoldRequest{For: lease.Duration(time.Hour), Who: fmt.Sprintf("bot-%d.", i%800)}
				_, err := d.Client.Hold(t.Context(), fmt.Sprintf("stack/%04d", i), request)
				if err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	filling.Wait()

	b := open(t, d, "")
	b.sees("#view", "50 held on this page", "stack/0000", "stack/0049")
	b.click("#next")
	b.sees("tbody", "stack/0050", "stack/0099")
	b.click("#previous")
	b.sees("tbody", "stack/0000")
	b.fill("#search", "stack/9999")
	b.lists("stack/9999")
	b.fill("#search", "bot-799.")
	b.sees("#view", "Open bot-799.", "No name in use starts with that")
	for _, call := range b.calls() {
		limit, _ := strconv.Atoi(rig.Must(url.Parse(call))(t).Query().Get("limit"))
		if limit > 50 {
			t.Errorf("unasked, the page called %s", call)
		}
	}

	b.click("#thorough")
	b.lists("stack/0799 stack/1599 stack/2399 stack/3199 stack/3999 " +
		"stack/4799 stack/5599 stack/6399 stack/7199 stack/7999")
	b.click("#next")
	b.lists("stack/8799 stack/9599")

	evaluate[chromedp.Void](b, `performance.clearResourceTimings()`)
	rig.Must(d.Client.Unhold(t.Context(), "stack/9599", lease.Intervention{}))(t)
	b.sees("tbody", "stack/9599 Free")
	for _, call := range b.calls() {
		if rig.Must(url.Parse(call))(t).Path == "/v1/locks" {
			t.Errorf("to keep its finds up to date, the page called %s", call)
		}
	}
}

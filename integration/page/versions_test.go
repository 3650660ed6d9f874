package page_test

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/client"
	"github.com/lockd/lockd/pkg/lease"
)

func write(t *testing.T, l *client.Lease, content string) error {
	_, err := l.WriteState(t.Context(), io.NewSectionReader(strings.NewReader(content), 0, int64(len(content))))
	return err
}

func TestVersionsAreListedAndARefusedOneIsPointedTo(t *testing.T) {
	d := daemon(t)
	const name = "prod/it's <u>"
	stale := acquire(t, d.Client, name, client.Request{Who: "<u>stale</u>"})
	finish(t, stale, lease.Outcome{})
	live := acquire(t, d.Client, name, client.Request{Who: "successor"})
	b := open(t, d, name)
	b.sees("#holders", "successor")
	if b.count("#versions, #refused") > 0 {
		t.Errorf("a name with no state shows %s", b.text("#versions, #refused"))
	}

	// None of these changes the lock.
	for i := range 6 {
		err := write(t, live, fmt.Sprint("secret ", i, strings.Repeat(" ", 1528)))
		if err != nil {
			t.Fatal(err)
		}
	}
	b.sees("#versions li:first-child", "version 6", "successor", "current", "lease "+live.ID, "1.5 KiB")
	if write(t, stale, "secret") == nil {
		t.Fatal("the stale write was stored")
	}
	b.sees("#refused", "kept as version 7", `lockd state diff 'prod/it'\''s <u>' 7`)
	b.sees("#versions", "version 7", "<u>stale</u>", "refused", "lease has ended", "6 bytes", "version 6", "current")
	b.awaitCount("#versions li", 5)
	b.click("#all-versions")
	b.awaitCount("#versions li", 7)
	rig.Must(live.RestoreState(t.Context(), 1))(t)
	b.sees("#versions", "version 8", "current", "a copy of version 1", "version 1")
	b.screenshot("versions")

	b.do(chromedp.EmulateViewport(340, 700))
	b.fitsItsWindow()
	readsState := func(address string) bool { return strings.Contains(address, "/v1/state/") }
	if b.count("u, #all-versions") > 0 || slices.ContainsFunc(b.calls(), readsState) ||
		evaluate[float64](b, worstContrast) < 4.5 {
		t.Errorf("the page parsed markup, read a state, or is hard to read:\n%s", b.text("body"))
	}
}

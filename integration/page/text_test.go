package page_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/lockd/lockd/pkg/client"
	"github.com/lockd/lockd/pkg/lease"
)

func TestUsersTextStaysText(t *testing.T) {
	d := daemon(t)
	const markup = `<u id="x">a</u>&amp;'`
	const name = "é " + markup + " ?#%2F+&name=b\\"
	request := client.Request{
		Who:       markup + "\u202egnp\n",
		Operation: markup,
		Reason:    markup + strings.Repeat("W", 900),
		URL:       markup,
	}
	finish(t, acquire(t, d.Client, name, request), lease.Outcome{End: lease.EndCrashed})
	acquire(t, d.Client, name, request)
	enqueue(t, d, name, markup, markup)

	b := open(t, d, "")
	b.do(chromedp.EmulateViewport(340, 700))
	shows := func(selector string, texts ...string) {
		t.Helper()
		b.sees(selector, texts...)
		b.fitsItsWindow()
		if b.count("u") > 0 {
			t.Errorf("%s parsed users' text as markup", selector)
		}
	}
	shows("tbody", name, markup+`\u202egnp\n`, "next: "+markup)
	b.click("tbody .name")
	shows("#view", name, "The last "+markup, "Queue "+markup, "Timeline crashed", markup)
	b.click("[name=cancel]")
	shows("dialog", name, markup)
	b.fill("[name=who]", markup+"\n")
	shows("#holders", "Asked to stop by "+markup)
}

func TestALinkIsOnlyEverHTTP(t *testing.T) {
	d := daemon(t)
	for i, address := range []string{
		"javascript:void(0)", " JaVa\tScript:void(0)", "data:text/html,x", "file:///x",
		"//ci.example.com/1", "/v1/locks", "http://", "blob:https://ci.example.com/1",
		"HTTP://CI.example.com/2", "https://ci.example.com@other.example.com/3",
	} {
		acquire(t, d.Client, string(rune('a'+i)), client.Request{URL: address})
	}
	b := open(t, d, "")
	b.sees("#view", "10 held", "javascript:void(0)", "file:///x")
	got := evaluate[[]string](b,
		`[...document.querySelectorAll("td a")].map((a) => [a.protocol, a.innerText, a.rel].join(" "))`)
	want := []string{"http: ci.example.com/2 noopener noreferrer", "https: other.example.com/3 noopener noreferrer"}
	if !slices.Equal(got, want) {
		t.Errorf("the links are %q, want %q", got, want)
	}
}

func TestABadNameIsRefusedAndNeverTakenForAnother(t *testing.T) {
	d := daemon(t)
	hold(t, d.Client, "prod", "release-bot", "")
	b := newTab(t)
	invalidNames := map[string]string{
		"x/../prod": `".." segment`,
		"./prod":    `".." segment`,
		"prod/":     "empty segment",
		"pr\tod":    "control character",
	}
	for name, cause := range invalidNames {
		b.visit(d, name)
		b.sees("#trouble", cause)
		if b.count("#holders") > 0 {
			t.Errorf("%q shows %s", name, b.text("#holders"))
		}
	}
}

package server

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/lockd/lockd/pkg/lease"
)

func TestListOfStatesPagesOverWhatTheCallerMayRead(t *testing.T) {
	t.Parallel()
	g := startGuarded(t, Options{})
	all := []string{"a/1-ok", "a/2-no", "a/3-ok", "b", "c", "c/é", "cc"}
	for _, name := range all {
		g.write(name)
	}
	for _, c := range []struct {
		caller, prefix string
		want           []string
	}{
		{"root", "", all}, {"root", "c/", []string{"c/é"}}, {"scattered", "", []string{"a/1-ok", "a/3-ok", "c", "c/é"}},
		{"scattered", "a/3", []string{"a/3-ok"}}, {"reader", "", nil},
	} {
		for _, limit := range []string{"1", "2", "1000"} {
			var got []string
			for page := (lease.States{}); page.States == nil || page.Next != ""; {
				query := url.Values{"prefix": {c.prefix}, "limit": {limit}, "after": {page.Next}}
				g.check(json.Unmarshal([]byte(g.send("GET /v1/states?"+query.Encode(), nil, as(c.caller)).body), &page))
				if page.States == nil || page.Next != "" && !slices.Contains(c.want, page.Next) {
					t.Fatalf("%+v: got the page %+v", c, page)
				}
				for _, s := range page.States {
					got = append(got, s.Name)
				}
			}
			if !slices.Equal(got, c.want) {
				t.Errorf("%+v, %s at a time: got %q", c, limit, got)
			}
		}
	}
	for _, call := range []string{
		"GET /v1/states?limit=1001", "GET /v1/states?prefix=%00", "GET /v1/backup?damaged=yes", "POST /v1/restore/b",
	} {
		got := g.send(call, nil, as("root"))
		if got.status != http.StatusBadRequest {
			t.Errorf("%s: got %d %s", call, got.status, got.body)
		}
	}
}

func TestCallerWhoIsStillSendingGetsTheCause(t *testing.T) {
	t.Parallel()
	g := startGuarded(t, Options{})
	const size = 32 << 20 // more than the sockets' buffers
	for request, want := range map[string]string{
		"PUT /v1/backup HTTP/1.1":                       "not a lockd backup",
		"POST /tf/a HTTP/1.1\r\nContent-Encoding: gzip": "Content-Encoding",
	} {
		conn, err := net.Dial("tcp", strings.TrimPrefix(g.url, "http://"))
		g.check(err)
		defer conn.Close()
		fmt.Fprintf(conn, "%s\r\nHost: lockd\r\n%s\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n",
			request, as("root"), size)
		_, err = conn.Write(make([]byte, size))
		g.check(err)
		answers, err := io.ReadAll(conn)
		if err != nil || !strings.Contains(string(answers), want) {
			t.Errorf("%q: got %q, %v", request, answers, err)
		}
	}
}

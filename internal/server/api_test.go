package server_test

import (
	"bytes"
	"crypto/md5"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/lockd/lockd/internal/faulty"
	"github.com/lockd/lockd/internal/metrics"
	"github.com/lockd/lockd/internal/process"
	"github.com/lockd/lockd/internal/server"
	"github.com/lockd/lockd/internal/state"
	"github.com/lockd/lockd/pkg/lease"
)

const (
	apiSecret = "Lease-Secret: a-secret-of-my-own"
	lockID    = "0f1e2d3c-4b5a-6978-8796-a5b4c3d2e1f0"
)

var apiSpec = sync.OnceValues(func() (*openapi3.T, error) { return openapi3.NewLoader().LoadFromFile("openapi.yaml") })

// api is a daemon on the embedded store. Every answer that it gives a test is checked against openapi.yaml.
type api struct {
	*testing.T
	url     string
	store   *faulty.Store
	watches bool
	log     *os.File
}

func startAPI(t *testing.T) api {
	t.Parallel()
	a := api{T: t, store: faulty.Open(t, t.TempDir())}
	var err error
	a.log, err = os.CreateTemp(t.TempDir(), "log")
	a.ok(err)
	log, m := slog.New(slog.NewTextHandler(a.log, nil)), metrics.New("test")
	options := lease.Options{Log: log, OnEnd: m.Ended, OnRenew: m.Renewed}
	watcher, err := process.NewWatcher()
	a.watches = err == nil
	if a.watches {
		options.Processes = watcher
	}
	store := m.Measure(a.store)
	leases, err := lease.Open(t.Context(), store, options)
	a.ok(err)
	t.Cleanup(leases.Close)
	states := state.New(store, leases, state.Limits{Size: 1 << 20, Stored: 1 << 20, Name: 1 << 30}, log)
	m.Observe(leases, states)
	s := server.New(server.Options{Version: "test", Log: log, Metrics: m, Watcher: watcher})
	s.Attach(leases, states)
	web := httptest.NewServer(s)
	t.Cleanup(web.Close)
	a.url = web.URL
	return a
}

func (a api) ok(err error) {
	a.Helper()
	if err != nil {
		a.Fatal(err)
	}
}

// want makes a call such as "GET /path", and checks its status and that its answer contains text.
func (a api) want(status int, text, call, body string, headers ...string) []byte {
	a.Helper()
	method, path, _ := strings.Cut(call, " ")
	r, err := http.NewRequest(method, a.url+path, strings.NewReader(body))
	a.ok(err)
	for _, header := range headers {
		key, value, _ := strings.Cut(header, ": ")
		r.Header.Set(key, value)
		if key == "Host" {
			r.Host = value
		}
	}
	response, err := http.DefaultTransport.RoundTrip(r)
	a.ok(err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	a.ok(err)
	if response.StatusCode != status || !bytes.Contains(answer, []byte(text)) {
		a.Errorf("%s gave %d %s\nwant %d with %q", call, response.StatusCode, answer, status, text)
	}
	a.conforms(r, response, answer)
	return answer
}

func (a api) conforms(r *http.Request, response *http.Response, answer []byte) {
	a.Helper()
	spec, err := apiSpec()
	a.ok(err)
	for template, item := range spec.Paths.Map() {
		prefix, named := strings.CutSuffix(template, "{name}")
		operation := item.Operations()[r.Method]
		if operation == nil || (r.URL.Path != template && (!named || !strings.HasPrefix(r.URL.Path, prefix))) {
			continue
		}
		described := operation.Responses.Status(response.StatusCode)
		if described == nil && response.StatusCode >= http.StatusBadRequest {
			described = operation.Responses.Default()
		}
		if described == nil {
			a.Errorf("%s %s: status %d is not described", r.Method, template, response.StatusCode)
			continue
		}
		contentType := response.Header.Get("Content-Type")
		content := described.Value.Content.Get(contentType)
		if content == nil && len(described.Value.Content) > 0 {
			a.Errorf("%s %s: %s is not described", r.Method, template, contentType)
		} else if content != nil && content.Schema != nil && json.Valid(answer) {
			var value any
			a.ok(json.Unmarshal(answer, &value))
			a.ok(content.Schema.Value.VisitJSON(value))
		}
	}
}

func decodeAs[T any](a api, data []byte) (value T) {
	a.Helper()
	a.ok(json.Unmarshal(data, &value))
	return value
}

func terraformLock(id string) string {
	return `{"ID":"` + id + `","Operation":"OperationTypeApply","Who":"ci@runner","Version":"1.15.5","FromTheFuture":1}`
}

func TestOpenAPIFileIsValidAndEveryPathInItIsServed(t *testing.T) {
	a := startAPI(t)
	spec, err := apiSpec()
	a.ok(err)
	a.ok(spec.Validate(t.Context()))
	for template, item := range spec.Paths.Map() {
		r, err := http.NewRequest(http.MethodOptions, a.url+strings.ReplaceAll(template, "{name}", "a"), nil)
		a.ok(err)
		response, err := http.DefaultClient.Do(r)
		a.ok(err)
		response.Body.Close()
		var described []string
		for method := range item.Operations() {
			described = append(described, method)
		}
		for extension := range item.Extensions {
			described = append(described, strings.ToUpper(strings.TrimPrefix(extension, "x-")))
		}
		served := strings.Split(response.Header.Get("Allow"), ", ")
		slices.Sort(described)
		if !slices.Equal(described, slices.Sorted(slices.Values(served))) {
			t.Errorf("%s: described are %q, served %q", template, described, served)
		}
	}
}

func TestLifeOfALease(t *testing.T) {
	a := startAPI(t)
	const path = "/v1/locks/prod/r%C3%A9seau%20%3F.v2"
	a.want(200, `"holders":[],"waiters":[]`, "GET "+path, "")
	granted := a.want(200, `"ttl":"1m30s"`, "POST "+path, "\ufeff{\"ttl\": \"90s\", \"who\": \"ci\"}\r\n")
	g := decodeAs[lease.Grant](a, granted)
	if g.Name != "prod/réseau ?.v2" || g.Witness != lease.WitnessHeartbeat {
		t.Errorf("granted %+v", g)
	}
	own := "Lease-Secret: " + g.Secret
	a.want(423, "is held by ci: alive ", "POST "+path, "")
	a.want(423, g.ID, "POST "+path, `{"wait":"10ms"}`, apiSecret)
	a.want(409, "not a hold", "POST /v1/unhold/prod/r%C3%A9seau%20%3F.v2", "")
	a.want(200, g.ID, "PUT "+path, "", own)
	a.want(200, g.ID, "GET /v1/locks?prefix=prod/", "")
	a.want(200, `"locks":[]`, "GET /v1/locks?prefix=dev/", "")
	a.want(200, g.ID, "GET "+path+"?wait=1h&revision=0", "")
	const note = "POST /v1/note/prod/r%C3%A9seau%20%3F.v2"
	a.want(200, `"note":"left a file"`, note, `{"note":"left a file"}`, own)
	a.want(400, "the limit is 1024", note, `{"note":"`+strings.Repeat("x", 1025)+`"}`, own)
	a.want(204, "", "DELETE "+path, `{"end":"crashed"}`, own)
	a.want(410, `"note":"left a file"`, note, `{"note":"too late"}`, own)
	a.want(204, "", "DELETE "+path, "", own)
	a.want(410, `"end":"crashed"`, "PUT "+path, "", own)
	a.want(410, `"end":"crashed"`, "POST "+path, "", own)
	a.want(200, `"previous":{`, "POST "+path, "")
	a.want(200, `"token":2`, "POST /v1/cancel/prod/r%C3%A9seau%20%3F.v2", "")
	a.want(200, `"token":2`, "POST /v1/revoke/prod/r%C3%A9seau%20%3F.v2", "")
	a.want(200, `"end":"revoked"`, "GET /v1/history/prod/r%C3%A9seau%20%3F.v2?limit=1", "")
	a.want(200, `"hold":true`, "POST /v1/hold/other", `{"for":"1h"}`)
	a.want(200, `"ttl":{"value":"2m0s"}`, "GET /v1/policy/other", "")
	a.want(200, "store_id", "GET /v1/daemon", "")

	page := string(a.want(200, "", "GET /metrics", ""))
	for _, line := range []string{
		`lockd_acquires_total{result="granted"} 3`,
		`lockd_acquires_total{result="held"} 2`,
		`lockd_acquires_total{result="gone"} 1`,
		`lockd_renewals_total{result="renewed"} 1`,
		`lockd_renewals_total{result="gone"} 1`,
		`lockd_endings_total{end="crashed"} 1`,
		`lockd_endings_total{end="expired"} 0`,
		"lockd_wait_seconds_count 3",
		"lockd_hold_seconds_count 2",
		"lockd_leases_held ",
		"lockd_waiters ",
	} {
		if !strings.Contains(page, "\n"+line) || strings.Contains(page, "prod/") {
			t.Errorf("the metrics lack %q, or show a name", line)
		}
	}
}

func TestTerraformsBackend(t *testing.T) {
	a := startAPI(t)
	const content = `{"secret":"in the state"}`
	sum := md5.Sum([]byte(content))
	a.want(404, "", "GET /tf/a", "")
	a.want(200, `"witness":"none"`, "LOCK /tf/a?wait=5m", terraformLock(lockID))
	a.want(200, `"operation":"apply"`, "LOCK /tf/a", terraformLock(lockID))
	a.want(423, "", "POST /v1/locks/a", "")
	shown := a.want(423, "cannot tell whether it is alive; last heard ", "LOCK /tf/a", terraformLock("other"))
	a.want(200, "", "POST /tf/a?wait=5m&ID="+lockID, content, "Content-MD5: "+base64.StdEncoding.EncodeToString(sum[:]))
	a.want(409, "lockd state get a --version 2", "POST /tf/a", "unlocked")
	a.want(409, "", "DELETE /tf/a", "")
	a.want(200, content, "GET /tf/a", "")
	a.want(200, "unlocked", "GET /v1/state/a?version=2", "")
	a.want(200, `"current":1`, "GET /v1/versions/a", "")
	a.want(200, "", "UNLOCK /tf/a", terraformLock(decodeAs[struct{ ID string }](a, shown).ID))
	a.want(200, "", "UNLOCK /tf/a", terraformLock(lockID))
	a.want(409, "revoked", "POST /tf/a?ID="+lockID, "late")
	a.want(409, "never had", "POST /tf/a", "forgotten", apiSecret)
	a.want(200, "", "DELETE /tf/a", "")
	a.want(404, "", "GET /tf/a", "")
	a.want(200, `lockd_state_writes_total{result="refused"} 4`, "GET /metrics", "")

	log, err := os.ReadFile(a.log.Name())
	a.ok(err)
	for _, secret := range []string{lockID, "in the state", "a-secret-of-my-own"} {
		if bytes.Contains(log, []byte(secret)) || bytes.Contains(shown, []byte(secret)) {
			t.Errorf("%q is shown or logged:\n%s", secret, log)
		}
	}
}

func TestUsersTextReachesTerraformsTerminalAsText(t *testing.T) {
	a := startAPI(t)
	a.want(200, "", "POST /v1/locks/a", `{"who":"\u001b[2J","operation":"a\nb","reason":"\u202e\r"}`)
	for field, value := range decodeAs[map[string]string](a, a.want(423, "", "LOCK /tf/a", terraformLock(lockID))) {
		if strings.ContainsAny(value, "\x1b\n\r\u202e") {
			t.Errorf("%s is %q", field, value)
		}
	}
}

func TestBadInputNamesItsCauseAndHarmsNothing(t *testing.T) {
	a := startAPI(t)
	a.want(200, "", "POST /tf/a", "good")
	ownPID := fmt.Sprintf(`{"pid":%d}`, os.Getpid())
	for _, c := range []struct {
		status                    int
		cause, call, body, header string
	}{
		{400, "no route", "GET /tfstate/a", "", ""},
		{400, "no route", "GET /tf", "", ""},
		{400, "no route", "POST //tf/a", "x", ""},
		{400, "no route", "GET /TF/a", "", ""},
		{400, "name is empty", "GET /tf/", "", ""},
		{400, "empty segment", "GET /tf/a/", "", ""},
		{400, "empty segment", "POST /tf//a", "x", ""},
		{400, `\"..\" segment`, "POST /tf/b/../a", "x", ""},
		{400, "control character", "POST /v1/locks/a%0D", "", ""},
		{400, "not UTF-8", "GET /tf/a%FF", "", ""},
		{400, "limit is 256", "POST /v1/locks/" + strings.Repeat("x", 257), "", ""},
		{405, "LOCK", "OPTIONS /tf/a", "x", ""},
		{400, `parameter \"wiat\"`, "LOCK /tf/a?wiat=5m", terraformLock(lockID), ""},
		{400, "has no unit", "LOCK /tf/a?wait=5", terraformLock(lockID), ""},
		{400, "no ID", "LOCK /tf/a", "", ""},
		{400, "not valid", "UNLOCK /tf/a", "{", ""},
		{400, "has no unit", "POST /v1/locks/a", `{"ttl":"90"}`, ""},
		{400, "ttl must be a duration in a string", "POST /v1/locks/a", `{"ttl":90}`, ""},
		{400, "negative", "POST /v1/locks/a", `{"wait":"-1s"}`, ""},
		{400, "limit is 24h", "POST /v1/locks/a", `{"ttl":"25h"}`, ""},
		{400, `unknown field \"tll\"`, "POST /v1/locks/a", `{"tll":"90s"}`, ""},
		{400, `unknown field \"identity\"`, "POST /v1/locks/a", `{"identity":"admin"}`, ""},
		{400, "shared must be of type bool", "POST /v1/locks/a", `{"shared":"yes"}`, ""},
		{400, "must be a JSON object", "POST /v1/locks/a", `[]`, ""},
		{400, "more after", "POST /v1/locks/a", `{}{}`, ""},
		{400, "not valid", "POST /v1/locks/a", strings.Repeat("[", 50000), ""},
		{413, "64 KiB", "POST /v1/locks/a", strings.Repeat(" ", 64<<10+1), ""},
		{400, "cannot watch pid -1", "POST /v1/locks/a", `{"pid":-1}`, ""},
		{400, "cannot watch pid", "POST /v1/locks/a", ownPID, "X-Forwarded-For: 192.0.2.1"},
		{400, "must have 16", "POST /v1/locks/a", "", "Lease-Secret: short"},
		{400, "Lease-Secret is missing", "PUT /v1/locks/a", "", ""},
		{400, `not \"expired\"`, "DELETE /v1/locks/a", `{"end":"expired"}`, apiSecret},
		{400, "needs a duration", "POST /v1/hold/a", `{}`, ""},
		{400, "whole number", "GET /v1/history/a?limit=x", "", ""},
		{400, "1 to 1000", "GET /v1/locks?limit=1001", "", ""},
		{400, "does not match its Content-MD5", "POST /tf/a", "x", "Content-MD5: 1B2M2Y8AsgTpgAmY7PhCfg=="},
		{400, "not the base64", "POST /tf/a", "x", "Content-MD5: d41d8cd98f00b204e9800998ecf8427e"},
		{400, "is empty", "POST /tf/a", "", ""},
		{400, "Content-Encoding", "POST /tf/a", "x", "Content-Encoding: gzip"},
		{403, "Host", "GET /tf/a", "", "Host: rebound.example.com:7420"},
		{403, "Origin", "POST /tf/a", "x", "Origin: https://example.com"},
		{403, "Origin", "POST /tf/a", "x", "Origin: http://127.0.0.1:1"},
		{403, "Origin", "POST /v1/revoke/a", "", "Origin: null"},
		{403, "Origin", "GET /tf/a", "", "Sec-Fetch-Site: cross-site"},
	} {
		var headers []string
		if c.header != "" {
			headers = append(headers, c.header)
		}
		a.want(c.status, c.cause, c.call, c.body, headers...)
	}
	for want, length := range map[string]int{"was cut off": 100, "the limit is 1 MiB": 1<<20 + 1} {
		conn, err := net.Dial("tcp", strings.TrimPrefix(a.url, "http://"))
		a.ok(err)
		fmt.Fprintf(conn, "POST /tf/a HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\npart", length)
		a.ok(conn.(*net.TCPConn).CloseWrite())
		answer, _ := io.ReadAll(conn)
		if !bytes.Contains(answer, []byte(want)) && (length > 100 || bytes.Contains(answer, []byte("200 OK"))) {
			t.Errorf("got %s, want %q", answer, want)
		}
		conn.Close()
	}
	a.want(200, "good", "GET /tf/a", "", "Host: localhost:7420")
	a.want(200, `"holders":[],"waiters":[]`, "GET /v1/locks/a", "")
	a.want(200, `"versions":[{"version":1,`, "GET /v1/versions/a", "")
}

func TestLocalCallerMayNameAProcessWhereOneCanBeWatched(t *testing.T) {
	a, body := startAPI(t), fmt.Sprintf(`{"pid":%d}`, os.Getpid())
	if a.watches {
		a.want(200, `"witness":"process"`, "POST /v1/locks/a", body)
	} else {
		a.want(400, "cannot watch processes", "POST /v1/locks/a", body)
	}
}

func TestStoreThatIsDownIsNeverFreeOrEmpty(t *testing.T) {
	a := startAPI(t)
	a.store.Down.Store(true)
	for _, call := range []string{
		"GET /readyz", "GET /tf/a", "POST /tf/a", "LOCK /tf/a", "UNLOCK /tf/a",
		"GET /v1/locks/a", "GET /v1/locks", "GET /v1/history/a",
	} {
		a.want(503, "connection refused", call, terraformLock(lockID))
	}
	a.want(200, "ok", "GET /healthz", "")
	a.want(200, `lockd_store_errors_total{operation="list"} 1`, "GET /metrics", "")
}

package faults_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/lease"
)

// request is one HTTP call, made without pkg/client so that the test sees every attempt.
type request struct {
	method, path, secret string
	body                 []byte
}

type answer struct {
	status int
	header http.Header
	body   []byte
}

var web = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16, IdleConnTimeout: time.Minute}}

func (r request) send(ctx context.Context, addr string, timeout time.Duration) (answer, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	call, err := http.NewRequestWithContext(ctx, r.method, addr+r.path, bytes.NewReader(r.body))
	if err != nil {
		return answer{}, err
	}
	if r.secret != "" {
		call.Header.Set("Lease-Secret", r.secret)
	}
	response, err := web.Do(call)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return answer{response.StatusCode, response.Header, body}, err
}

func (a answer) String() string { return fmt.Sprintf("%d %.400s", a.status, a.body) }

func encode[T any](value T) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err) // the API's own types always encode
	}
	return data
}

func decode[T any](a answer) (value T, err error) {
	err = json.Unmarshal(a.body, &value)
	if err != nil {
		return value, fmt.Errorf("the answer %v: %w", a, err)
	}
	return value, nil
}

// expect makes the call once, and fails the test unless it is answered with status.
func (r request) expect(t testing.TB, d *rig.Daemon, status int) answer {
	t.Helper()
	a := rig.Must(r.send(t.Context(), d.Addr, rig.Patience))(t)
	if a.status != status {
		t.Fatalf("%s %s answered %v, want %d", r.method, r.path, a, status)
	}
	return a
}

func acquireOf(name string, r lease.Request) request {
	return request{http.MethodPost, "/v1/locks/" + name, lease.NewSecret(), encode(r)}
}

// then returns another call with the same name and secret.
func (r request) then(method string) request {
	return request{method: method, path: r.path, secret: r.secret}
}

package gitlab

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/lockd/lockd/internal/driver"
	"github.com/lockd/lockd/internal/driver/internal/rest"
)

const (
	callTimeout = 30 * time.Second
	maxReply    = 64 << 10
)

// api calls GitLab about one state.
type api struct {
	settings settings
	state    *url.URL
	retries  retries
	client   *http.Client
}

func newAPI(s settings, state *url.URL) (*api, error) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	tlsConfig, err := s.tls()
	if err != nil {
		return nil, err
	}
	transport.TLSClientConfig = tlsConfig
	r, err := s.retries()
	return &api{s, state, r, &http.Client{Transport: transport, Timeout: callTimeout}}, err
}

// lockInfo is the body of a request to lock or unlock. GitLab demands every field, and keeps only the ID.
type lockInfo struct{ ID, Operation, Info, Who, Version, Created, Path string }

// heldLock is a lock as GitLab reports it to one who tried to take it.
type heldLock struct {
	ID string
	// Who is a GitLab user.
	Who     string
	Created time.Time
	// now is when GitLab answered. It and Created are by GitLab's clock, and zero if it did not say.
	now time.Time
}

// statusError is an answer that is neither a success nor a conflict.
type statusError int

func (s statusError) Error() string {
	return fmt.Sprintf("GitLab answered %d %s", int(s), http.StatusText(int(s)))
}

// isRefusal reports whether a call has surely had no effect, and would have none if it were repeated.
func isRefusal(err error) bool {
	status, answered := errors.AsType[statusError](err)
	return answered && status < http.StatusInternalServerError && status != http.StatusTooManyRequests
}

// lock takes the lock and returns nil, or returns the lock that is in the way. That may have the same ID.
func (a *api) lock(ctx context.Context, id string) (*heldLock, error) {
	reply, err := a.call(ctx, http.MethodPost, a.settings.LockAddress, id)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	if reply.StatusCode == http.StatusOK {
		return nil, nil
	}
	var held heldLock
	err = json.NewDecoder(io.LimitReader(reply.Body, maxReply)).Decode(&held)
	if err != nil || held.ID == "" {
		return nil, errors.New("GitLab says that the state is locked, but not by whom")
	}
	held.now, _ = http.ParseTime(reply.Header.Get("Date"))
	return &held, nil
}

// unlock reports whether the lock had that ID. The ID is never empty, since GitLab would then remove any lock.
func (a *api) unlock(ctx context.Context, id string) (wasHeld bool, err error) {
	reply, err := a.call(ctx, http.MethodDelete, a.settings.UnlockAddress, id)
	if err != nil {
		return false, err
	}
	defer reply.Body.Close()
	return reply.StatusCode == http.StatusOK, nil
}

// call returns a reply that is a success or a conflict.
func (a *api) call(ctx context.Context, method, address, id string) (*http.Response, error) {
	info := lockInfo{ID: id, Operation: "lockd", Who: "lockd", Created: time.Now().UTC().Format(time.RFC3339)}
	body, _ := json.Marshal(info) // it is all strings
	reply, err := a.send(ctx, method, address, body)
	if err != nil {
		return nil, err
	}
	if reply.StatusCode != http.StatusOK && reply.StatusCode != http.StatusConflict {
		reply.Body.Close()
		return nil, statusError(reply.StatusCode)
	}
	return reply, nil
}

func (a *api) send(ctx context.Context, method, address string, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return nil, rest.WithoutURL(err)
	}
	for name, value := range a.settings.Headers {
		request.Header.Set(name, value)
	}
	if a.settings.Username != "" {
		request.SetBasicAuth(a.settings.Username, a.settings.Password)
	}
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	reply, err := a.client.Do(request)
	return reply, rest.WithoutURL(err)
}

// retry repeats a call as Terraform would.
func (a *api) retry(ctx context.Context, call func() error) error {
	pause := a.retries.first
	for left := a.retries.count; ; left-- {
		err := call()
		if err == nil || isRefusal(err) || left <= 0 {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(pause):
		}
		pause = min(2*pause, a.retries.longest)
	}
}

// addressWith returns the address at which Terraform writes under a lock that it did not take.
func (a *api) addressWith(id string) string {
	address := *a.state
	query := address.Query()
	query.Set("ID", id)
	address.RawQuery = query.Encode()
	return address.String()
}

func (a *api) check(ctx context.Context) (driver.Health, error) {
	reply, err := a.send(ctx, http.MethodGet, a.state.String(), nil)
	if err != nil {
		return driver.Health{}, err
	}
	defer reply.Body.Close()
	switch reply.StatusCode {
	case http.StatusOK, http.StatusNoContent, http.StatusNotFound:
		return driver.Health{ConditionalWrites: "not checked: GitLab shows a lock only to a run that wants it"}, nil
	}
	return driver.Health{}, statusError(reply.StatusCode)
}

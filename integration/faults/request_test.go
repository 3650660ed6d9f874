package faults_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"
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
	if err := json.Unmarshal(a.body, &value); err != nil {
		return value, fmt.Errorf("the answer %v: %w", a, err)
	}
	return value, nil
}

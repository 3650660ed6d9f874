package rig

import (
	"io"
	"net/http"
	"testing"
)

// Answer is a whole HTTP response.
type Answer struct {
	Status int
	Header http.Header
	Body   string
}

// Do sends a request, and reads the answer.
func Do(t testing.TB, request *http.Request) Answer {
	t.Helper()
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	return Answer{response.StatusCode, response.Header, string(Must(io.ReadAll(response.Body))(t))}
}

// Get is [Do] for a plain GET.
func Get(t testing.TB, url string) Answer {
	t.Helper()
	return Do(t, Must(http.NewRequest(http.MethodGet, url, nil))(t))
}

// Package gitlabtest stands in for GitLab's API for Terraform states, of which there is no emulator. It follows that
// API's documentation, and GitLab's source where that is silent. No real GitLab has been compared with it.
package gitlabtest

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"
)

// The only credentials that the server takes, and the user whose they are.
const (
	Username = "gitlab-ci-token"
	Token    = "job-token"
	User     = "deployer"
)

const (
	statePath = "/api/v4/projects/42/terraform/state/"
	maxID     = 255
)

// Server holds the states of one project.
type Server struct {
	url string

	mu     sync.Mutex
	states map[string]*state
	ahead  time.Duration
	// repliesToLose is the number of requests to come that take effect and are then answered with 502.
	repliesToLose int
}

type state struct {
	content  []byte
	lockID   string
	lockedAt time.Time
}

// Start starts a server on loopback for the length of a test.
func Start(t testing.TB) *Server {
	s := &Server{states: map[string]*state{}}
	mux := http.NewServeMux()
	mux.Handle("GET "+statePath+"{name}", s.handle(s.read))
	mux.Handle("POST "+statePath+"{name}", s.handle(s.write))
	mux.Handle("POST "+statePath+"{name}/lock", s.handle(s.lock))
	mux.Handle("DELETE "+statePath+"{name}/lock", s.handle(s.unlock))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

// APIURL is what a job finds in CI_API_V4_URL. The project's ID is 42.
func (s *Server) APIURL() string { return s.url + "/api/v4" }

// Address is that of a state.
func (s *Server) Address(name string) string { return s.url + statePath + name }

// Env returns the variables, as NAME=VALUE, that lead `backend "http" {}` to a state.
func (s *Server) Env(name string) []string {
	return []string{
		"TF_HTTP_ADDRESS=" + s.Address(name), "TF_HTTP_USERNAME=" + Username, "TF_HTTP_PASSWORD=" + Token,
		"TF_HTTP_LOCK_ADDRESS=" + s.Address(name) + "/lock", "TF_HTTP_LOCK_METHOD=POST",
		"TF_HTTP_UNLOCK_ADDRESS=" + s.Address(name) + "/lock", "TF_HTTP_UNLOCK_METHOD=DELETE",
	}
}

// LockID is empty if the state is not locked.
func (s *Server) LockID(name string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state(name).lockID
}

// SetLockID replaces a state's lock, or removes it if id is empty.
func (s *Server) SetLockID(name, id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state(name).lockID, s.state(name).lockedAt = id, s.now()
}

// Content returns a state.
func (s *Server) Content(name string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return string(s.state(name).content)
}

// Advance moves the server's clock.
func (s *Server) Advance(d time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ahead += d
}

// LoseReplies has the next n requests take effect, and then be answered by a proxy that has given up.
func (s *Server) LoseReplies(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.repliesToLose = n
}

func (s *Server) now() time.Time { return time.Now().Add(s.ahead).UTC() }

func (s *Server) state(name string) *state {
	if s.states[name] == nil {
		s.states[name] = &state{}
	}
	return s.states[name]
}

type action func(st *state, r *http.Request, body []byte) (status int, reply []byte)

func (s *Server) handle(act action) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		user, token, _ := r.BasicAuth()
		body, err := io.ReadAll(r.Body)
		if err != nil || user != Username || token != Token {
			http.Error(w, `{"message":"401 Unauthorized"}`, http.StatusUnauthorized)
			return
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		status, reply := act(s.state(r.PathValue("name")), r, body)
		if s.repliesToLose > 0 {
			s.repliesToLose--
			status, reply = http.StatusBadGateway, nil
		}
		w.Header().Set("Date", s.now().Format(http.TimeFormat))
		w.WriteHeader(status)
		_, _ = w.Write(reply)
	}
}

func (s *Server) read(st *state, _ *http.Request, _ []byte) (int, []byte) {
	if st.content == nil {
		return http.StatusNoContent, nil
	}
	return http.StatusOK, st.content
}

// write also refuses an ID while nobody holds the lock.
func (s *Server) write(st *state, r *http.Request, body []byte) (int, []byte) {
	if r.URL.Query().Get("ID") != st.lockID {
		return http.StatusConflict, nil
	}
	st.content = body
	return http.StatusOK, nil
}

// lock refuses the holder's own ID too. Its reply has the lock's ID, user and time, and the rest of the request.
func (s *Server) lock(st *state, _ *http.Request, body []byte) (int, []byte) {
	var info map[string]string
	err := json.Unmarshal(body, &info)
	if err != nil || info["ID"] == "" || len(info["ID"]) > maxID {
		return http.StatusBadRequest, nil
	}
	for _, field := range []string{"Operation", "Info", "Who", "Version", "Created", "Path"} {
		_, given := info[field]
		if !given {
			return http.StatusBadRequest, nil
		}
	}
	status := http.StatusConflict
	if st.lockID == "" {
		st.lockID, st.lockedAt, status = info["ID"], s.now(), http.StatusOK
	}
	info["ID"], info["Who"], info["Created"] = st.lockID, User, st.lockedAt.Format("2006-01-02T15:04:05.000Z")
	reply, _ := json.Marshal(info) // it is all strings
	return status, reply
}

// unlock with no ID is Terraform's force-unlock.
func (s *Server) unlock(st *state, _ *http.Request, body []byte) (int, []byte) {
	var info struct{ ID *string }
	_ = json.Unmarshal(body, &info)
	if info.ID != nil && *info.ID != st.lockID {
		return http.StatusConflict, nil
	}
	st.lockID = ""
	return http.StatusOK, nil
}

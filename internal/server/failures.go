package server

import (
	"cmp"
	"crypto/sha256"
	"net/http"
	"strings"
	"sync"
	"time"
)

// failuresPerGeneration bounds each of the two maps of [failures].
const failuresPerGeneration = 1024

// failure is an error response to Terraform whose cause Terraform does not show its user.
type failure struct {
	Method string    `json:"method,omitzero"`
	Status int       `json:"status,omitzero"`
	Detail string    `json:"detail,omitzero"`
	At     time.Time `json:"at,omitzero"`
}

// failures remembers the last failure of each run's Terraform, so that the run can say why Terraform is retrying.
// It is in memory, since it is often the store that has failed.
type failures struct {
	mu sync.Mutex
	// When current is full, it replaces previous.
	current, previous map[failureKey]failure
}

// failureKey is a hash of a name and a run's secret. Only a caller who has both can ask.
type failureKey [sha256.Size]byte

func failureKeyOf(name, secret string) failureKey {
	return sha256.Sum256([]byte(name + "\x00" + secret))
}

func (f *failures) record(c *call, p problem) {
	hidden := p.Status >= http.StatusInternalServerError ||
		p.Status == http.StatusTooManyRequests || p.Status == http.StatusRequestEntityTooLarge
	if !hidden || !strings.HasPrefix(c.URL.Path, terraformPrefix) || c.runSecret() == "" {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.current == nil || len(f.current) == failuresPerGeneration {
		f.previous = f.current
		f.current = map[failureKey]failure{}
	}
	f.current[failureKeyOf(c.name, c.runSecret())] = failure{c.Method, p.Status, p.Detail, time.Now().UTC()}
}

// last returns the zero value if there was none.
func (f *failures) last(key failureKey) failure {
	f.mu.Lock()
	defer f.mu.Unlock()
	return cmp.Or(f.current[key], f.previous[key])
}

// lastFailure needs no role, so that it works while the store cannot look up a secret. That is safe, since it only
// repeats a response that was given to the same secret.
func (s *Server) lastFailure(c *call) error {
	return sendJSON(c, http.StatusOK, s.failures.last(failureKeyOf(c.name, c.Header.Get(secretHeader))))
}

package server

import (
	"cmp"
	"crypto/sha256"
	"net/http"
	"strings"
	"sync"
	"time"
)

// keptFailures bounds each of the two generations of [failures].
const keptFailures = 1024

// failure is an answer to Terraform whose cause its user does not get to see.
type failure struct {
	Method string    `json:"method,omitzero"`
	Status int       `json:"status,omitzero"`
	Detail string    `json:"detail,omitzero"`
	At     time.Time `json:"at,omitzero"`
}

// failures remembers the last failure of each run's Terraform, so that the run can say why Terraform is retrying.
// They are in memory, since it is often the store that has failed.
type failures struct {
	mu         sync.Mutex
	young, old map[failureKey]failure
}

// failureKey is a hash of a name and a run's secret. Only a caller who has both can ask.
type failureKey [sha256.Size]byte

func failureKeyOf(name, secret string) failureKey {
	return sha256.Sum256([]byte(name + "\x00" + secret))
}

func (f *failures) note(c *call, p problem) {
	hidden := p.Status >= http.StatusInternalServerError ||
		p.Status == http.StatusTooManyRequests || p.Status == http.StatusRequestEntityTooLarge
	if !hidden || !strings.HasPrefix(c.URL.Path, "/tf/") || c.runSecret() == "" {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.young == nil || len(f.young) == keptFailures {
		f.young, f.old = map[failureKey]failure{}, f.young
	}
	f.young[failureKeyOf(c.name, c.runSecret())] = failure{c.Method, p.Status, p.Detail, time.Now().UTC()}
}

// last returns the zero value if there was none.
func (f *failures) last(key failureKey) failure {
	f.mu.Lock()
	defer f.mu.Unlock()
	return cmp.Or(f.young[key], f.old[key])
}

// lastFailure needs no role, so it answers while the store cannot judge a secret. It only repeats an answer that was
// given to the same secret.
func (s *Server) lastFailure(c *call) error {
	return sendJSON(c, http.StatusOK, s.failures.last(failureKeyOf(c.name, c.Header.Get(secretHeader))))
}

package server

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/lockd/lockd/internal/describe"
	"github.com/lockd/lockd/internal/state"
	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/lease"
)

// problem is the body of an error response, as RFC 9457 defines it.
type problem struct {
	Type   string `json:"type"`
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
	// Name shadows the field of HeldError, since a problem about a name need not have a HeldError.
	Name string `json:"name,omitempty"`
	*lease.HeldError
	End   lease.End    `json:"end,omitempty"`
	Lease *lease.Ended `json:"lease,omitempty"`
	// Version is the number under which a refused write is kept.
	Version uint64 `json:"version,omitempty"`
}

// statusError is an error that the server itself raises, with its HTTP status.
// The errors of leases, state and the store get theirs in [problemOf].
type statusError struct {
	status int
	detail string
}

func (e statusError) Error() string { return e.detail }

func isStatusError(err error) bool {
	_, ok := errors.AsType[statusError](err)
	return ok
}

// invalid returns an error that is answered with status 400.
func invalid(format string, args ...any) error {
	return &lease.InvalidError{Reason: fmt.Sprintf(format, args...)}
}

// fail answers a call whose handler, or whose way there, returned err.
func (s *Server) fail(c *call, err error) {
	p := problemOf(err)
	s.failures.record(c, p)
	switch {
	case errors.Is(err, lease.ErrShutdown):
		// On a new connection the retry may reach another daemon. The log has said once that this one is stopping.
		c.w.Header().Set("Connection", "close")
	case c.need.kind == credential || c.rules == nil:
		s.logProblem(c, p)
	case !isStatusError(err):
		// The caller is a stranger, who must not be able to flood the log. Denials have been logged already.
		mayLog := s.strangerLog.Allow()
		if mayLog {
			s.logProblem(c, p)
		}
	}
	sendProblem(c, p)
}

func problemOf(err error) problem {
	var (
		withStatus statusError
		invalid    *lease.InvalidError
	)
	held, isHeld := errors.AsType[*lease.HeldError](err)
	gone, isGone := errors.AsType[*lease.GoneError](err)
	p := problem{Detail: strings.ReplaceAll(err.Error(), "\n", "; ")}
	switch {
	case errors.As(err, &withStatus):
		p.Status = withStatus.status
	case errors.As(err, &invalid):
		p.Status = http.StatusBadRequest
	case isHeld:
		p.Status = http.StatusLocked
		if held.Reason != "" {
			p.Status = http.StatusConflict
		}
		p.HeldError = held
		p.Detail = describe.Refusal(held, `send "wait": "10m"`, time.Now())
	case isGone:
		p.Status = http.StatusGone
		p.Lease = gone.Lease
		if gone.Lease != nil {
			p.End = gone.Lease.End
		}
	case errors.Is(err, lease.ErrCrowded):
		p.Status = http.StatusTooManyRequests
	case errors.Is(err, state.ErrNone):
		p.Status = http.StatusNotFound
	case errors.Is(err, state.ErrTooLarge):
		p.Status = http.StatusRequestEntityTooLarge
	case errors.Is(err, state.ErrDamaged), errors.Is(err, backend.ErrDamaged):
		p.Status = http.StatusInternalServerError
	case errors.Is(err, backend.ErrFull):
		p.Status = http.StatusInsufficientStorage
	case errors.Is(err, lease.ErrShutdown), errors.Is(err, state.ErrSettings):
		p.Status = http.StatusServiceUnavailable
	default:
		p.Status = http.StatusServiceUnavailable
		p.Detail = "the store is unavailable: " + p.Detail
	}
	return p
}

// logProblem logs the daemon's own faults, and what Terraform is refused, since it shows its user only the status.
// It leaves out the query, which may hold a secret.
func (s *Server) logProblem(c *call, p problem) {
	toTerraform := strings.HasPrefix(c.URL.Path, "/tf") && p.Status != http.StatusNotFound
	callerHungUp := c.Context().Err() != nil
	if (p.Status >= http.StatusInternalServerError || toTerraform) && !callerHungUp {
		s.options.Log.Warn("request failed", "method", c.Method, "name", c.name, "status", p.Status, "detail", p.Detail)
	}
}

func sendProblem(c *call, p problem) {
	p.Type = "about:blank"
	p.Title = http.StatusText(p.Status)
	p.Name = c.name
	c.w.Header().Set("Content-Type", "application/problem+json")
	if p.Status == http.StatusTooManyRequests {
		c.w.Header().Set("Retry-After", "1")
	}
	if c.uploading {
		interruptUpload(c, p)
	} else {
		_ = sendJSON(c, p.Status, p)
	}
}

// lingerTimeout is how long a caller who is still sending has to notice the response.
const lingerTimeout = 5 * time.Second

// interruptUpload sends the problem, and then discards the body until the caller hangs up. A connection that is closed
// with data unread is reset, and the caller would see the reset in place of the cause.
func interruptUpload(c *call, p problem) {
	body, _ := json.Marshal(p) // a problem always encodes
	c.w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	c.w.Header().Set("Connection", "close")
	c.setWriteTimeout(answerTimeout)
	c.w.WriteHeader(p.Status)
	_, _ = c.w.Write(body) // a caller that has hung up cannot be told
	conn := http.NewResponseController(c.w)
	err := conn.Flush()
	if err != nil {
		return
	}
	err = conn.SetReadDeadline(time.Now().Add(lingerTimeout))
	if err != nil {
		return
	}
	_, _ = io.Copy(io.Discard, c.Body)
}

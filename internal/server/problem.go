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

// problem is an error as RFC 9457 has it.
type problem struct {
	Type   string `json:"type"`
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
	// Name hides the one in HeldError, which not every problem about a name has.
	Name string `json:"name,omitempty"`
	*lease.HeldError
	End   lease.End    `json:"end,omitempty"`
	Lease *lease.Ended `json:"lease,omitempty"`
	// Version is the number under which a refused write is kept.
	Version uint64 `json:"version,omitempty"`
}

// refusal is an error of HTTP's own.
type refusal struct {
	status int
	detail string
}

func (r refusal) Error() string { return r.detail }

func isRefusal(err error) bool {
	_, ok := errors.AsType[refusal](err)
	return ok
}

func invalid(format string, args ...any) error {
	return &lease.InvalidError{Reason: fmt.Sprintf(format, args...)}
}

func problemOf(err error) problem {
	var (
		own     refusal
		invalid *lease.InvalidError
		gone    *lease.GoneError
	)
	p := problem{Detail: strings.ReplaceAll(err.Error(), "\n", "; ")}
	switch {
	case errors.As(err, &own):
		p.Status = own.status
	case errors.As(err, &invalid):
		p.Status = http.StatusBadRequest
	case errors.As(err, &p.HeldError):
		if p.Status = http.StatusLocked; p.Reason != "" {
			p.Status = http.StatusConflict
		}
		p.Detail = describe.Refusal(p.HeldError, `send "wait": "10m"`, time.Now())
	case errors.As(err, &gone):
		if p.Status, p.Lease = http.StatusGone, gone.Lease; gone.Lease != nil {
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
		p.Status, p.Detail = http.StatusServiceUnavailable, "the store is unavailable: "+p.Detail
	}
	return p
}

func (s *Server) fail(c *call, err error) {
	p := problemOf(err)
	s.failures.note(c, p)
	if errors.Is(err, lease.ErrShutdown) {
		// The caller's next try may then reach another daemon, and the log has said once that this one is stopping.
		c.w.Header().Set("Connection", "close")
		sendProblem(c, p)
		return
	}
	// A stranger must not be able to flood the log, and denials have been logged.
	if c.need.kind == credential || c.rules == nil || !isRefusal(err) && s.denialLog.Allow() {
		s.logProblem(c, p)
	}
	sendProblem(c, p)
}

func (s *Server) logProblem(c *call, p problem) {
	// Terraform shows its user nothing but the status, so the log has to say the rest. The query holds a secret.
	toTerraform := strings.HasPrefix(c.URL.Path, "/tf") && p.Status != http.StatusNotFound
	if (p.Status >= http.StatusInternalServerError || toTerraform) && c.Context().Err() == nil {
		s.options.Log.Warn("request failed", "method", c.Method, "name", c.name, "status", p.Status, "detail", p.Detail)
	}
}

func sendProblem(c *call, p problem) {
	p.Type, p.Title, p.Name = "about:blank", http.StatusText(p.Status), c.name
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

// lingerTimeout is how long a caller who is still sending has to notice the answer.
const lingerTimeout = 5 * time.Second

// interruptUpload answers, and reads on until the caller hangs up. A connection that is closed with data unread
// is reset, and the caller would see that in place of the cause.
func interruptUpload(c *call, p problem) {
	body, _ := json.Marshal(p) // a problem always encodes
	c.w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	c.w.Header().Set("Connection", "close")
	c.hurryReader()
	c.w.WriteHeader(p.Status)
	_, _ = c.w.Write(body) // as in sendJSON
	if conn := http.NewResponseController(c.w); conn.Flush() == nil && conn.SetReadDeadline(time.Now().Add(lingerTimeout)) == nil {
		_, _ = io.Copy(io.Discard, c.Body)
	}
}

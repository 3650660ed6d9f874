package server

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/lockd/lockd/internal/config"
)

// Terraform's user chooses the methods of lock, unlock and update, and all three go to one address. So the body, and
// not the method, says what a call to /tf/NAME is.

const (
	methodLock   = "LOCK"
	methodUnlock = "UNLOCK"
	// openingBytes is enough of a body to see its first key.
	openingBytes = 64
	emptyMD5     = "1B2M2Y8AsgTpgAmY7PhCfg=="
)

var lockInfoKeys = []string{"ID", "Operation", "Info", "Who", "Version", "Created", "Path"}

var lockInfoOpening = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^\x{feff}?\s*\{\s*"(` + strings.Join(lockInfoKeys, "|") + `)"`)
})

// terraformMethod returns the method of the route that serves a call to /tf/NAME.
func (c *call) terraformMethod() (string, error) {
	switch c.Method {
	case http.MethodGet:
		if c.Header.Get("Content-MD5") != "" {
			return "", invalid("GET only reads the state; set lock_method, unlock_method and update_method to others")
		}
		return c.Method, nil
	case http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete:
	default:
		return c.Method, nil
	}
	deletes := c.Method == http.MethodDelete
	// Terraform gives the length of all but an empty body, so a stream is not waited for before it is admitted.
	if c.ContentLength < 0 && !deletes && c.Header.Get("Content-MD5") != emptyMD5 {
		return http.MethodPost, nil
	}
	info, empty := c.peek()
	switch {
	case info != nil && (deletes || info.forced()):
		return methodUnlock, nil
	case info != nil:
		return methodLock, nil // or an unlock, which only the name's record can tell
	case empty && c.isEmptyUnlock():
		return methodUnlock, nil
	case deletes && !empty:
		return "", invalid("a DELETE of state has no body; set update_method to POST or PUT")
	case deletes:
		return http.MethodDelete, nil
	}
	return http.MethodPost, nil
}

// isEmptyUnlock tells Terraform's force-unlock from a delete, and from the write of an empty file.
func (c *call) isEmptyUnlock() bool {
	describesBody := c.Header.Get("Content-MD5") != "" || c.ContentLength < 0
	if c.Method == http.MethodDelete {
		return describesBody
	}
	return describesBody && c.Header.Get("Content-Type") == "application/json" && !c.URL.Query().Has("ID")
}

// peek returns the lock that the body describes, if it does. The body can still be read from its start.
func (c *call) peek() (info *lockInfo, empty bool) {
	if c.ContentLength > maxJSONBytes {
		return nil, false
	}
	var seen bytes.Buffer
	_, err := io.CopyN(&seen, c.Body, openingBytes)
	if err == nil && lockInfoOpening().Match(seen.Bytes()) {
		_, err = io.CopyN(&seen, c.Body, maxJSONBytes)
	}
	rest := io.Reader(c.Body)
	if err != nil {
		rest = endedReader{err}
	}
	if errors.Is(err, io.EOF) {
		info, empty = lockInfoIn(seen.Bytes()), seen.Len() == 0
	}
	// The HTTP server looks at the body of its own request once the call is over.
	c.Request = c.WithContext(c.Context())
	c.Body = io.NopCloser(io.MultiReader(&seen, rest))
	return info, empty
}

// endedReader repeats the way a body ended.
type endedReader struct{ err error }

func (r endedReader) Read([]byte) (int, error) { return 0, r.err }

// lockInfoIn compares keys exactly, since a state has a "version" and a lock a "Version".
func lockInfoIn(body []byte) *lockInfo {
	body = bytes.TrimPrefix(body, []byte("\ufeff"))
	var fields map[string]json.RawMessage
	err := json.Unmarshal(body, &fields)
	if err != nil || fields["ID"] == nil {
		return nil
	}
	// A later Terraform may say more of its lock, but will hardly say less.
	full := fields["Operation"] != nil && fields["Created"] != nil
	for key := range fields {
		if !full && !slices.Contains(lockInfoKeys, key) {
			return nil
		}
	}
	var info lockInfo
	_ = json.Unmarshal(body, &info) // the route reads it again, and says what is wrong
	return &info
}

// terraformLockOrUnlock serves LOCK, and the methods that may stand for either.
func (s *Server) terraformLockOrUnlock(c *call) error {
	if c.Method == methodLock || c.lockID() == "" {
		return s.terraformLock(c)
	}
	// As GitLab has it. Here it would lock another name, and the apply would learn so only when its write is refused.
	state, isGitLabs := strings.CutSuffix(c.name, "/lock")
	if isGitLabs {
		return invalid("lock_address and unlock_address must be the state's own address, /tf/%s, with no /lock", state)
	}
	unlocks, err := c.leases.MeansUnlock(c.Context(), c.name, c.claim(c.lockID()))
	switch {
	case err != nil:
		return err
	case unlocks:
		return s.terraformUnlock(c)
	}
	return s.terraformLock(c)
}

// terraformWriteUnlessLock looks at a stream, which was not looked at on the way here.
func (s *Server) terraformWriteUnlessLock(c *call) error {
	if c.ContentLength < 0 {
		info, _ := c.peek()
		if info != nil {
			return invalid("this describes a lock, not a state; send it by LOCK or UNLOCK, or with a Content-Length")
		}
	}
	return s.terraformWrite(c)
}

func (s *Server) terraformReadAfterLock(c *call) error {
	err := c.leases.NoteRead(c.Context(), c.name, c.claim(""))
	if err != nil {
		return err
	}
	return s.terraformRead(c)
}

// terraformDeleteOrUnlock allows for an OpenTofu whose force-unlock sends nothing but its unlock_method.
func (s *Server) terraformDeleteOrUnlock(c *call) error {
	agent := c.UserAgent()
	mayBeTofu := strings.HasPrefix(agent, "Go-http-client/") || strings.HasPrefix(agent, "OpenTofu/")
	if !mayBeTofu || c.query.Has("ID") {
		return s.terraformDelete(c)
	}
	unlocks, err := c.leases.MeansUnlock(c.Context(), c.name, c.claim(""))
	switch {
	case err != nil:
		return err
	case !unlocks:
		return s.terraformDelete(c)
	case c.admittedBy == "" && c.role(c.name) < config.Admin:
		return s.deny(c, "forbidden", forbidden(c.caller, admin, c.name))
	}
	return s.unlock(c, c.claim(""))
}

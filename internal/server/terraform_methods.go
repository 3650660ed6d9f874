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
	// peekBytes is enough of a body to see its first key.
	peekBytes = 64
	// emptyMD5 is the Content-MD5 of an empty body.
	emptyMD5 = "1B2M2Y8AsgTpgAmY7PhCfg=="
)

var lockInfoKeys = []string{"ID", "Operation", "Info", "Who", "Version", "Created", "Path"}

// lockInfoStart matches the start of a JSON object whose first key is one of lock info.
var lockInfoStart = sync.OnceValue(func() *regexp.Regexp {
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
	// Terraform gives the length of every body but an empty one. Any other body of unknown length is taken for a
	// write unread, so that the daemon does not wait for it before the call is authorised.
	if c.ContentLength < 0 && !deletes && c.Header.Get("Content-MD5") != emptyMD5 {
		return http.MethodPost, nil
	}
	info, empty := c.peekLockInfo()
	switch {
	case info != nil && (deletes || info.isForceUnlock()):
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

// peekLockInfo returns the lock that the body describes, if it does. The body can still be read from its start.
func (c *call) peekLockInfo() (info *lockInfo, empty bool) {
	if c.ContentLength > maxJSONBytes {
		return nil, false
	}
	var seen bytes.Buffer
	_, err := io.CopyN(&seen, c.Body, peekBytes)
	if err == nil && lockInfoStart().Match(seen.Bytes()) {
		_, err = io.CopyN(&seen, c.Body, maxJSONBytes)
	}
	rest := io.Reader(c.Body)
	if err != nil {
		rest = errorReader{err}
	}
	if errors.Is(err, io.EOF) {
		info = parseLockInfo(seen.Bytes())
		empty = seen.Len() == 0
	}
	// The body is replaced on a copy, since the HTTP server inspects the original's body once the call is over.
	c.Request = c.WithContext(c.Context())
	c.Body = io.NopCloser(io.MultiReader(&seen, rest))
	return info, empty
}

// errorReader fails every read with the error that ended a body.
type errorReader struct{ err error }

func (r errorReader) Read([]byte) (int, error) { return 0, r.err }

// parseLockInfo returns nil unless body is lock info. It compares keys exactly, where package json ignores their case,
// since a state has a "version" and a lock a "Version".
func parseLockInfo(body []byte) *lockInfo {
	body = bytes.TrimPrefix(body, []byte(byteOrderMark))
	var fields map[string]json.RawMessage
	err := json.Unmarshal(body, &fields)
	if err != nil || fields["ID"] == nil {
		return nil
	}
	// A later Terraform may add keys, so unknown ones are accepted beside the usual ones.
	hasUsualKeys := fields["Operation"] != nil && fields["Created"] != nil
	for key := range fields {
		if !hasUsualKeys && !slices.Contains(lockInfoKeys, key) {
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
	// GitLab's lock address is the state's with /lock added. Here that would lock another name, and the apply would
	// learn so only when its write is refused.
	name, gitLabStyle := strings.CutSuffix(c.name, "/lock")
	if gitLabStyle {
		return invalid("lock_address and unlock_address must be the state's own address, /tf/%s, with no /lock", name)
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

// terraformDeleteOrUnlock serves a DELETE with no body. From an OpenTofu whose unlock_method is DELETE, that may be a
// force-unlock.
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
		return s.denyRole(c, admin)
	}
	return s.unlock(c, c.claim(""))
}

package server

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/lockd/lockd/pkg/lease"
)

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	c := &call{
		Request:     r,
		w:           w,
		storage:     s.storage.Load(),
		rules:       s.access.Load(),
		throttles:   &s.throttles,
		connections: &s.connections,
	}
	if r.ContentLength != 0 {
		// This also bounds the HTTP server's wait for a body that no handler reads.
		c.setReadTimeout(bodyTimeout)
	}
	// The HTTP server flushes what is left of the response after this function has returned.
	defer c.setWriteTimeout(answerTimeout)
	err := s.dispatch(c)
	if err != nil {
		s.fail(c, err)
	}
}

// dispatch finds a call's route, checks that the call may go ahead, and runs its handler.
func (s *Server) dispatch(c *call) error {
	err := checkCSRF(c)
	if err != nil {
		return err
	}
	r, name, err := s.findRoute(c)
	if err != nil {
		return err
	}
	err = c.parse(r, name)
	if err != nil {
		return err
	}
	err = s.authorise(c, r)
	if errors.Is(err, errRouteAnswersSpent) {
		return r.onSpentSecret(c)
	}
	if err != nil {
		return err
	}
	c.need = r.need
	if !r.withoutStore {
		err = cmp.Or(r.checkQuery(c.query), c.unavailable)
		if err != nil {
			return err
		}
	}
	return s.runHandler(c, r)
}

// findRoute returns a call's route, and the part of its path that stands in the route's placeholder.
//
// It does not use [http.ServeMux], whose 404 reads to Terraform as an empty state, and whose redirect of an unclean
// path turns a write into a GET that succeeds.
func (s *Server) findRoute(c *call) (route, string, error) {
	method, err := c.routeMethod()
	if err != nil {
		return route{}, "", err
	}
	var allowed []string
	for _, r := range s.routes {
		name, matches := r.match(c.URL.Path)
		if !matches {
			continue
		}
		if r.method == method {
			return r, name, nil
		}
		allowed = append(allowed, r.method)
	}
	if allowed == nil {
		return route{}, "", noRoute(c)
	}
	methods := strings.Join(allowed, ", ")
	c.w.Header().Set("Allow", methods)
	return route{}, "", statusError{http.StatusMethodNotAllowed, "this route takes " + methods}
}

// routeMethod returns the method under which the route table lists a call.
func (c *call) routeMethod() (string, error) {
	switch {
	case c.Method == http.MethodHead:
		return http.MethodGet, nil
	case strings.HasPrefix(c.URL.Path, terraformPrefix):
		return c.terraformMethod()
	}
	return c.Method, nil
}

func noRoute(c *call) error {
	return invalid("there is no route %.100q; Terraform's address is /tf/NAME, and /openapi.yaml lists the others",
		c.URL.Path)
}

// parse sets the fields of a call that come from its URL, and prepares the reading of Terraform's lock info.
func (c *call) parse(r route, name string) error {
	if strings.HasSuffix(r.path, namePlaceholder) {
		err := lease.CheckName(name)
		if err != nil {
			return err
		}
		c.name = name
	}
	var err error
	c.query, err = url.ParseQuery(c.URL.RawQuery)
	if err != nil {
		return invalid("the query is malformed: %v", err)
	}
	if r.method == methodLock || r.method == methodUnlock {
		c.lockInfo = sync.OnceValues(func() (lockInfo, error) { return readLenientJSON[lockInfo](c) })
	}
	return nil
}

// runHandler runs the handler of an authorised call, within the limits that keep a busy daemon responsive.
func (s *Server) runHandler(c *call, r route) error {
	if r.need == public {
		c.setWriteTimeout(answerTimeout)
		return r.handle(c)
	}
	if !r.priority {
		err := s.enterPool(c, s.working)
		if err != nil {
			return err
		}
	}
	defer c.leavePool()
	s.connections.setPinned(c, true)
	defer s.connections.setPinned(c, false)
	if !r.priority {
		s.throttles.calls.wait()
	}
	return r.handle(c)
}

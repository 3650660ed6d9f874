package server

import (
	"context"
	_ "embed"
	"net/http"
	"time"

	"github.com/lockd/lockd/pkg/lease"
)

// This file has the routes that describe the daemon itself: probes, metrics, the page and the API's description.

//go:embed openapi.yaml
var openAPI []byte

// readyTimeout is shorter than a probe's own timeout, so that the probe gets the cause.
const readyTimeout = 2 * time.Second

func healthy(c *call) error { return c.sendText("ok") }

func (s *Server) ready(c *call) error {
	if s.serving.Err() != nil {
		return lease.ErrShutdown
	}
	ctx, cancel := context.WithTimeout(c.Context(), readyTimeout)
	defer cancel()
	err := c.leases.Ready(ctx)
	if err != nil {
		return err
	}
	return c.sendText("ok")
}

func (s *Server) metrics(c *call) error {
	s.options.Metrics.Handler().ServeHTTP(c.w, c.Request)
	return nil
}

func (s *Server) page(c *call) error {
	if s.options.Page == nil {
		return noRoute(c)
	}
	s.options.Page.ServeHTTP(c.w, c.Request)
	return nil
}

func describeAPI(c *call) error {
	c.w.Header().Set("Content-Type", "application/yaml")
	_, err := c.w.Write(openAPI)
	return err
}

func (s *Server) describeDaemon(c *call) error {
	return sendJSON(c, http.StatusOK, lease.Daemon{
		Version:          s.options.Version,
		StoreID:          c.leases.StoreID(),
		WatchesProcesses: s.options.Watcher != nil,
	})
}

func describeAccess(c *call) error {
	return sendJSON(c, http.StatusOK, struct {
		AccessControl bool   `json:"access_control"`
		Identity      string `json:"identity"`
	}{c.rules != nil, c.caller.Identity()})
}

func describeRole(c *call) error {
	return sendJSON(c, http.StatusOK, struct {
		Role string `json:"role"`
	}{c.role(c.name).String()})
}

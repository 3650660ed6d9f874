package server

import (
	"errors"
	"net"
	"net/http"
	"net/netip"

	"github.com/lockd/lockd/pkg/lease"
)

// processByPID identifies the process that a caller has named, so that its lease can end with it.
func (s *Server) processByPID(c *call, pid int) (lease.Process, error) {
	caller, daemon, err := s.watchableConnection(c)
	if err != nil {
		return "", err
	}
	return s.options.Watcher.Named(pid, caller, daemon)
}

// terraformProcess identifies the Terraform at the other end of a call's connection.
func (s *Server) terraformProcess(c *call) (lease.Process, error) {
	caller, daemon, err := s.watchableConnection(c)
	if err != nil {
		return "", err
	}
	return s.options.Watcher.Terraform(caller, daemon)
}

// watchableConnection returns the addresses of both ends of a call's connection, or the reason why the daemon cannot
// watch the caller's processes.
func (s *Server) watchableConnection(c *call) (caller, daemon netip.AddrPort, err error) {
	if s.options.Watcher == nil {
		return caller, daemon, errors.New("this daemon cannot watch processes")
	}
	caller, err = netip.ParseAddrPort(c.RemoteAddr)
	local, isTCP := c.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	proxied := c.Header.Get("Forwarded") != "" || c.Header.Get("X-Forwarded-For") != ""
	if err != nil || !isTCP || !caller.Addr().IsLoopback() || proxied {
		return caller, daemon, errors.New("the caller is on another machine, or behind a proxy")
	}
	return caller, netip.AddrPortFrom(local.AddrPort().Addr().Unmap(), local.AddrPort().Port()), nil
}

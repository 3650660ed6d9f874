package tfhttp

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"time"

	"github.com/lockd/lockd/pkg/client"
)

const (
	relayPollInterval = time.Second
	// relayMoveTimeout is how long a call may stay with a daemon that the lease has moved away from.
	relayMoveTimeout = 10 * time.Second
)

// StartRelay serves Terraform, which takes one address, from whichever of several daemons is in use, and returns
// where it listens. It answers a failure with 502, and Terraform asks again.
func StartRelay(listen string, c *client.Client) (string, error) {
	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return "", fmt.Errorf("relaying Terraform's calls to several daemons: %w", err)
	}
	handle := func(w http.ResponseWriter, r *http.Request) {
		isForTerraform := strings.HasPrefix(r.URL.Path, "/tf/") || r.URL.Path == "/v1/daemon"
		// The relay hides the Host from the daemon, so it must itself refuse a foreign one, as from a web page.
		if r.Host != listener.Addr().String() || !isForTerraform {
			http.Error(w, "this address relays only Terraform's calls", http.StatusBadRequest)
			return
		}
		relay(w, r, c)
	}
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(handle)}
	go server.Serve(listener) //nolint:errcheck // it ends with the process
	return listener.Addr().String(), nil
}

func relay(w http.ResponseWriter, r *http.Request, c *client.Client) {
	// This call makes the client fail over, so that c.Addr() is a daemon that answers.
	_, err := c.StoreID(r.Context())
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	addr := c.Addr()
	target, _ := url.Parse(addr) // the client has checked it
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	go func() {
		// Terraform has no timeout, and would wait for ever on a daemon that hangs.
		for left := relayMoveTimeout; left > 0; {
			select {
			case <-ctx.Done():
				return
			case <-time.After(relayPollInterval):
			}
			left -= relayPollInterval
			if c.Addr() == addr {
				left = relayMoveTimeout
			}
		}
		cancel()
	}()
	proxy := httputil.ReverseProxy{
		Rewrite: func(p *httputil.ProxyRequest) {
			p.SetURL(target)
			p.SetXForwarded()
		},
		Transport: c.Transport(),
		ErrorLog:  log.New(io.Discard, "", 0), // its lines would quote the lock's ID
	}
	proxy.ServeHTTP(w, r.WithContext(ctx))
}

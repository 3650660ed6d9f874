package run

import (
	"net"
	"strings"
	"time"

	"github.com/lockd/lockd/pkg/client"
)

// Mode says whether a run uses a daemon.
type Mode int

// The modes.
const (
	// IfListening uses a daemon at the default address if there is one.
	IfListening Mode = iota
	WithDaemon
	NoDaemon
)

// Daemon is where the daemon is, if there is one, and the credentials for it.
type Daemon struct {
	Mode Mode
	// These are as in [client.Options]. They reach the keeper over the link, not as arguments.
	Addr, Token, Audience, CACert string
}

// InUse reports whether a run that could do without a daemon has one.
func (d Daemon) InUse() bool {
	if d.Mode != IfListening {
		return d.Mode == WithDaemon
	}
	connection, err := net.DialTimeout("tcp", strings.TrimPrefix(client.DefaultAddr, "http://"), time.Second)
	if err == nil {
		connection.Close()
	}
	return err == nil
}

// Client returns a client for calls about a name. It sends no request.
func (d Daemon) Client(name string) (*client.Client, error) {
	return client.New(client.Options{
		Addr: d.Addr, Token: d.Token, Audience: d.Audience, CACert: d.CACert, Secret: EnclosingSecret(name),
	})
}

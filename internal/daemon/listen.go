package daemon

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"syscall"

	"github.com/lockd/lockd/internal/auth"
	"github.com/lockd/lockd/internal/server"
)

// minConnections leaves a few connections for each of the server's pools of calls.
const minConnections = 16

// endpoint is where and how the daemon listens.
type endpoint struct {
	address        *net.TCPAddr
	tls            *tls.Config
	maxConnections int
}

// endpoint checks the options for listening, and refuses to expose a daemon that has no access control.
func (d *daemon) endpoint() (e endpoint, err error) {
	e.address, err = net.ResolveTCPAddr("tcp", d.Listen)
	if err != nil {
		return e, fmt.Errorf("--listen must be HOST:PORT, such as 127.0.0.1:7420: %w", err)
	}
	exposed := !e.address.IP.IsLoopback()
	switch {
	case exposed && d.settings.access == nil:
		return e, fmt.Errorf("%s is not a loopback address; "+
			"with no access control, anyone who could reach it could read every state. "+
			"Add an access section to --config: `lockd token NAME` prints one", d.Listen)
	case (d.TLSCert == "") != (d.TLSKey == ""):
		return e, errors.New("--tls-cert and --tls-key go together; give both")
	case d.TLSCert != "":
		e.tls, err = auth.ServerTLS(d.TLSCert, d.TLSKey, d.Log)
		if err != nil {
			return e, err
		}
	case exposed:
		d.Log.Warn("tokens and state travel unencrypted; " +
			"give --tls-cert and --tls-key, unless a proxy or the network encrypts them")
	}
	e.maxConnections, err = connectionLimit(d.MaxConnections)
	return e, err
}

// connectionLimit leaves half of the file descriptors to the store and to watched processes.
func connectionLimit(asked int) (int, error) {
	var files syscall.Rlimit
	err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files)
	if err != nil {
		return 0, fmt.Errorf("reading the limit on open files: %w", err)
	}
	most := int(min(files.Cur/2, 1<<30))
	if asked == 0 {
		return min(server.DefaultMaxConnections, most), nil
	}
	if asked < minConnections || asked > most {
		return 0, fmt.Errorf("--max-connections is %d; it must be from %d to %d, which is half the limit on open files",
			asked, minConnections, most)
	}
	return asked, nil
}

func (e endpoint) listen() (listener net.Listener, url string, err error) {
	listener, err = net.ListenTCP("tcp", e.address)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, "", fmt.Errorf("%s is in use, perhaps by another lockd; choose another address with --listen",
			e.address)
	case err != nil:
		return nil, "", err
	case e.tls != nil:
		return tls.NewListener(listener, e.tls), "https://" + listener.Addr().String(), nil
	}
	return listener, "http://" + listener.Addr().String(), nil
}

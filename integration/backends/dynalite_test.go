package backends

import (
	"io"
	"net"
	"testing"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/rig"
)

// The stories share the emulator, and kill their runs at any moment.
func TestDynaliteOutlivesAClientThatDiesInARequest(t *testing.T) {
	t.Parallel()
	server := cluster.StartDynalite(t)
	conn := rig.Must(net.Dial("tcp", server.Endpoint))(t).(*net.TCPConn)
	defer conn.Close()
	rig.Must(io.WriteString(conn, "POST / HTTP/1.1\r\nHost: dynalite\r\nContent-Length: 100\r\n\r\n{"))(t)
	rig.Must(0, conn.CloseWrite())(t)
	_, _ = io.Copy(io.Discard, conn) // until the server has given the request up
	server.NewTable(t)
}

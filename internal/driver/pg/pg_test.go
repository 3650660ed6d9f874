package pg

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/lockd/lockd/internal/driver"
)

// refusingServer answers every start of a connection with an error of the given code, and returns its address.
func refusingServer(t *testing.T, code string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	fields := "SFATAL\x00C" + code + "\x00Mrefused\x00\x00"
	refusal := append(binary.BigEndian.AppendUint32([]byte("E"), uint32(4+len(fields))), fields...)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			_, _ = conn.Write(refusal)
			_, _ = io.Copy(io.Discard, conn)
			conn.Close()
		}
	}()
	return fmt.Sprintf("postgres://me:secret@%s/db?sslmode=disable", listener.Addr())
}

func TestOptions(t *testing.T) {
	const short = "-c tcp_keepalives_idle=5 -c tcp_keepalives_interval=5 -c tcp_keepalives_count=3"
	starting, pooler := refusingServer(t, "57P03"), refusingServer(t, "08P01")
	for _, c := range []struct{ name, connStr, inherited, want, wantErr string }{
		{"a server that is not ready yet", starting, "", short, ""},
		{"the user's other options stay", starting, "-c work_mem=1MB", "-c work_mem=1MB " + short, ""},
		{"the user's keep-alive stays", starting, "--TCP-keepalives-idle=600", "", ""},
		{"also as a parameter", starting + "&tcp_keepalives_count=9", "", "", ""},
		{"also in conn_str's options", starting + "&options=-c%20tcp_keepalives_idle%3D9", "", "", ""},
		{"conn_str's options beat the variable", starting + "&options=endpoint%3Dx", "", "", "conn_str sets options"},
		{"a pooler refuses them", pooler, "", "", "takes no keep-alive"},
		{"conn_str is mistyped", "postgres://me:secret@%/", "", "", "cannot read conn_str"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Setenv("PGOPTIONS", c.inherited)
			t.Setenv("PG_CONN_STR", pooler) // the configuration beats it
			config, _ := json.Marshal(map[string]string{"conn_str": c.connStr})
			target, err := Open(driver.Request{Config: config, TTL: 20 * time.Second})
			said := fmt.Sprint(err)
			failsAsWanted := (err != nil) == (c.wantErr != "")
			if !failsAsWanted || !strings.Contains(said, c.wantErr) || strings.Contains(said, "secret") {
				t.Errorf("got the error %v, want %q", err, c.wantErr)
			}
			if target.Env["PGOPTIONS"] != c.want {
				t.Errorf("got %q, want %q", target.Env["PGOPTIONS"], c.want)
			}
		})
	}
}

func TestKeepAliveStaysInPostgresRange(t *testing.T) {
	// To Postgres, zero means the system's two hours.
	for ttl, want := range map[time.Duration]string{time.Second: "idle=1 ", 1000 * time.Hour: "idle=32767 "} {
		if !strings.Contains(keepAlive(ttl), want) {
			t.Errorf("a TTL of %s gives %s", ttl, keepAlive(ttl))
		}
	}
}

package etcd

import (
	"crypto/tls"
	"errors"
	"net"
	"testing"

	"github.com/lockd/lockd/pkg/backend/internal/remote"
)

// To its callers, a frozen etcd is a port at which the kernel completes connections and nobody speaks.
func TestAServerThatNeverGreetsIsReportedAsSilent(t *testing.T) {
	for name, secure := range map[string]*tls.Config{"plain": nil, "tls": {}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			frozen, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				t.Fatal(err)
			}
			defer frozen.Close()
			s, err := Open(t.Context(), Options{Endpoints: []string{frozen.Addr().String()}, TLS: secure})
			if err != nil {
				t.Fatal(err)
			}
			defer s.Close()
			_, err = s.Get(t.Context(), "a")
			if !errors.Is(err, remote.ErrTimeout) {
				t.Errorf("got %v", err)
			}
		})
	}
}

package metrics

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/lockd/lockd/pkg/lease"
)

func TestAHoldThatRunsOutIsNotCountedAsADeath(t *testing.T) {
	m, hold := New("test"), lease.Lease{Hold: true}
	m.Ended(lease.Ended{End: lease.EndExpired})
	m.Ended(lease.Ended{Lease: hold, End: lease.EndExpired})
	m.Ended(lease.Ended{Lease: hold, End: lease.EndExpired})
	m.Ended(lease.Ended{Lease: hold, End: lease.EndRevoked})
	page := httptest.NewRecorder()
	m.Handler().ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for _, want := range []string{`{end="expired"} 1`, `{end="hold_over"} 2`, `{end="revoked"} 1`} {
		if !strings.Contains(page.Body.String(), "\nlockd_endings_total"+want+"\n") {
			t.Errorf("the metrics lack lockd_endings_total%s", want)
		}
	}
}

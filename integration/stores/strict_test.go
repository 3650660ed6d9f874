package stores_test

import (
	"crypto/rand"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/backend/backendtest"
)

// strictAgent is a real Consul behind the check that version 1.21.5 makes of a key in a URL.
func strictAgent(t *testing.T, c *cluster.Cluster) (endpoint string, refusals *atomic.Int64) {
	allowed, refusals := regexp.MustCompile(`^[a-zA-Z0-9,_./\-?&=]+$`), new(atomic.Int64)
	proxy := cluster.Proxy(&url.URL{Scheme: "http", Host: c.Nodes[0].Endpoint})
	proxy.Transport, proxy.ErrorLog = &http.Transport{MaxIdleConnsPerHost: 100}, log.New(io.Discard, "", 0)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		key, named := strings.CutPrefix(r.URL.Path, "/v1/kv/")
		if named && key != "" && !allowed.MatchString(key) {
			refusals.Add(1)
			detail := fmt.Sprintf("invalid key name, keys should respect the %q format", allowed)
			http.Error(w, detail, http.StatusInternalServerError)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String(), refusals
}

func TestConsulThatRefusesPunctuationInAURL(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Consul, cluster.Options{})
	endpoint, refusals := strictAgent(t, c)

	const key = "history/ci@team/é $//1"
	commit(t, open(t, c.Spec("before")), putTxn(key, 0))
	items, err := open(t, c.Spec("before", endpoint)).List(t.Context(), "history/ci@team/", "", 10)
	if err != nil || len(items) != 1 || items[0].Key != key || refusals.Load() == 0 {
		t.Errorf("a key from before the upgrade is listed as %v, %v, after %d refusals", items, err, refusals.Load())
	}
	backendtest.Run(t, func(t *testing.T) backend.Store { return open(t, c.Spec(rand.Text(), endpoint)) })
}

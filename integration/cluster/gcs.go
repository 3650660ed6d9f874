package cluster

import (
	"net"
	"net/http"
	"net/url"
	"testing"

	"github.com/lockd/lockd/integration/internal/programs"
)

// GCS is a running fake-gcs-server. It checks no credentials, and checks a generation only on uploads.
type GCS struct {
	*Node
	// URL has no path.
	URL string
}

// StartGCS skips the test if the program is missing; see programs.Find.
func StartGCS(t testing.TB) *GCS {
	t.Helper()
	program := programs.Find(t, "fake-gcs-server")
	node := StartServer(t, "fake-gcs-server", func(endpoint, _ string) []string {
		host, port, _ := net.SplitHostPort(endpoint)
		return []string{
			program, "-scheme", "http", "-backend", "memory", "-log-level", "warn", "-host", host, "-port", port,
			"-public-host", endpoint, "-external-url", "http://" + endpoint,
		}
	})
	return &GCS{Node: node, URL: "http://" + node.Endpoint}
}

// Env returns the variables, as NAME=VALUE, that lead Terraform's backend to this server.
func (g *GCS) Env() []string {
	return []string{"GOOGLE_OAUTH_ACCESS_TOKEN=token", "GOOGLE_STORAGE_CUSTOM_ENDPOINT=" + g.URL + "/storage/v1/"}
}

// NewBucket makes an empty bucket.
func (g *GCS) NewBucket(t testing.TB) string {
	t.Helper()
	name := randomName("b")
	answer := call(t, http.DefaultClient, newRequest(t, http.MethodPost, g.URL+"/storage/v1/b", `{"name":"`+name+`"}`))
	answer.expect(t, http.StatusOK)
	return name
}

// Get returns an object, or "" if there is none.
func (g *GCS) Get(t testing.TB, bucket, object string) string {
	t.Helper()
	answer := call(t, http.DefaultClient, newRequest(t, http.MethodGet, g.objectURL(bucket, object)+"?alt=media", ""))
	if answer.Status == http.StatusNotFound {
		return ""
	}
	return answer.expect(t, http.StatusOK)
}

// Delete removes an object, which must exist.
func (g *GCS) Delete(t testing.TB, bucket, object string) {
	t.Helper()
	request := newRequest(t, http.MethodDelete, g.objectURL(bucket, object), "")
	call(t, http.DefaultClient, request).expect(t, http.StatusOK)
}

func (g *GCS) objectURL(bucket, object string) string {
	return g.URL + "/storage/v1/b/" + bucket + "/o/" + url.PathEscape(object)
}

package stops

import (
	"encoding/pem"
	"net/http/httptest"
	"net/url"
	"syscall"
	"testing"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/rig"
)

// Behind a proxy the daemon cannot see Terraform die, so lockd run must end its lock, and trust the proxy to do so.
func TestDeadTerraformIsUnlockedOverTLS(t *testing.T) {
	w := newWorkspace(t, "").with("terraform")
	proxy := httptest.NewTLSServer(cluster.Proxy(rig.Must(url.Parse(w.Addr))(t)))
	t.Cleanup(proxy.Close)
	w.write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: proxy.Certificate().Raw})))
	p := w.applying("--addr " + proxy.URL + ` --ca-cert ca.pem -- sh -c '` + apply + `; "$TF" plan -lock-timeout=1m'`)
	stays(t, "Terraform has the lock, for lockd run to see", func() bool { return w.AwaitHolder(name).Inner != nil })
	err := p.Find("terraform").Signal(syscall.SIGKILL)
	if err != nil {
		t.Fatal(err)
	}
	p.Expect(0, "to add")
}

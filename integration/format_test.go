package integration

import (
	"compress/gzip"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/client"
	"github.com/lockd/lockd/pkg/lease"
)

// The fixture is an embedded store as format 1 left it. Every later version must open it: never make it anew.
func TestStoreOfFormat1OpensWhole(t *testing.T) {
	t.Parallel()
	packed, dir := rig.Must(os.Open("testdata/format-1.db.gz"))(t), t.TempDir()
	defer packed.Close()
	rig.WriteFile(t, dir, "lockd.db", string(rig.Must(io.ReadAll(rig.Must(gzip.NewReader(packed))(t)))(t)))
	d := rig.StartDaemon(t, rig.DaemonOptions{Store: dir})

	if history := d.History(name); len(history) != 1 || history[0].Who != "first" || history[0].End != lease.EndCrashed {
		t.Errorf("the history is %+v", history)
	}
	if d.State(name, 1) != "one" || d.State(name, 2) != "refused" || d.State(name, 0) != strings.Repeat("current ", 1<<19) {
		t.Error("a version has changed")
	}
	if status, version, _ := post(d.Addr+"/tf/"+name, "the-first-lease-secret", "late"); status != http.StatusConflict {
		t.Errorf("a write with a spent secret gave %d, version %d", status, version)
	}
	held := rig.Must(d.Client.Resume(t.Context(), name, "the-second-lease-secret"))(t)
	if status, version, _ := post(d.Addr+"/tf/"+name, held.Secret, "next"); status != http.StatusOK || version != 5 || held.Release(t.Context()) != nil {
		t.Errorf("the holder's write gave %d, version %d", status, version)
	}
	next := rig.Must(d.Client.Acquire(t.Context(), name, client.Request{}))(t)
	if next.Detach(); next.Token != 3 || next.Previous.Who != "first" {
		t.Errorf("the next grant is %+v", next.Grant)
	}
}

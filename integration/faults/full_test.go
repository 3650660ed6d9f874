package faults_test

import (
	"context"
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/programs"
	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/client"
)

// onSmallDisk starts a daemon in a mount namespace of its own, where its folder is a disk of 28 MiB.
func onSmallDisk(t *testing.T) (addr string) {
	unshare, listen := programs.Find(t, "unshare"), cluster.FreeAddress()
	const mount = `mount -t tmpfs -o size=28m tmpfs "$0"`
	output, err := exec.Command(unshare, "-rm", "sh", "-c", mount, t.TempDir()).CombinedOutput()
	if err != nil {
		programs.Lacks(t, fmt.Sprintf("a mount namespace: %v: %s", err, output))
	}
	const script = mount + ` && exec lockd serve --store "$0" --listen "$1"`
	cmd := exec.Command(unshare, "-rm", "sh", "-c", script, t.TempDir(), listen)
	cmd.Env = rig.Env(t)
	rig.Start(t, cmd).AwaitOutput("msg=serving")
	return "http://" + listen
}

func TestFullDiskKeepsItsReserveAndHasAWayOut(t *testing.T) {
	t.Parallel()
	addr := onSmallDisk(t)
	c := rig.Must(client.New(client.Options{Addr: addr}))(t)
	l := rig.Must(c.Acquire(t.Context(), "prod", client.Request{}))(t)
	defer l.Detach()
	writes := 0
	write := func(size int) answer {
		writes++
		post := request{http.MethodPost, "/tf/prod", l.Secret, []byte(noise(writes, size))}
		return rig.Must(post.send(t.Context(), addr, rig.Patience))(t)
	}
	// A write that fails gives its room back, so ever smaller ones fill that.
	for _, size := range []int{1 << 20, 200 << 10, 3 << 10} {
		for write(size).status == http.StatusOK {
			if writes > 90 {
				break // further writes would prune
			}
		}
	}
	for n := 0; ; n++ {
		post := request{method: http.MethodPost, path: fmt.Sprint("/tf/small/", n), body: []byte(noise(n, 3<<10))}
		a := rig.Must(post.send(t.Context(), addr, rig.Patience))(t)
		if a.status == http.StatusInsufficientStorage && strings.Contains(string(a.body), "no space left on the disk") {
			break
		}
		if a.status != http.StatusOK || n > 1500 {
			t.Fatalf("small state %d was answered with %v, and should have met the reserve", n, a)
		}
	}
	other := rig.Must(c.Acquire(t.Context(), "other", client.Request{}))(t)
	rig.Must(0, other.Release(t.Context()))(t)

	a := write(1 << 20)
	if a.status != http.StatusInsufficientStorage {
		t.Fatalf("a write to the full store gave %v", a)
	}
	ctx, told := context.WithTimeout(t.Context(), rig.Patience)
	defer told()
	var cause string
	l.WatchStateFailures(ctx, func(detail string) {
		cause = detail
		told()
	})
	if !strings.Contains(cause, "the store is full") || !strings.Contains(cause, "lockd state purge") {
		t.Errorf("the holder was told %q", cause)
	}

	lockd(t, "state", "purge", "prod", "--keep", "1", "--addr", addr).Expect(0, "removed")
	a = write(1 << 20)
	if a.status != http.StatusOK {
		t.Errorf("a write after the purge gave %v", a)
	}
}

package integration

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/client"
	"github.com/lockd/lockd/pkg/lease"
)

// post writes a state, and returns the answer's status, version and text. The status is 0 if none came.
func post(address, secret, content string) (status int, version uint64, text string) {
	r, _ := http.NewRequest(http.MethodPost, address, strings.NewReader(content)) // the tests' addresses parse
	r.SetBasicAuth("test", secret)
	response, err := http.DefaultClient.Do(r)
	if err != nil {
		return 0, 0, err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body) // the status is the acknowledgement
	version, _ = strconv.ParseUint(response.Header.Get("State-Version"), 10, 64)
	return response.StatusCode, version, string(body)
}

func noise(size int) string {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size), byte(size >> 8)}).Read(content)
	return string(content)
}

// acknowledged is one lease with one write, as a daemon said that it had taken them.
type acknowledged struct {
	name, id       string
	token, version uint64
	digest         [sha256.Size]byte
}

func cycle(ctx context.Context, d *rig.Daemon, name, content string) (acknowledged, error) {
	l, err := d.Client.Acquire(ctx, name, client.Request{})
	if err != nil {
		return acknowledged{}, err
	}
	for pace := time.Tick(20 * time.Millisecond); ; <-pace {
		status, version, text := post(d.Addr+"/tf/"+name, l.Secret, content)
		if status == http.StatusOK {
			return acknowledged{name, l.ID, l.Token, version, sha256.Sum256([]byte(content))}, l.Release(ctx)
		}
		if (status != 0 && status != http.StatusServiceUnavailable) || ctx.Err() != nil {
			l.Detach()
			return acknowledged{}, fmt.Errorf("the write gave %d %s", status, text)
		}
	}
}

func TestDaemonKilledAtRandomLosesNothingThatItAcknowledged(t *testing.T) {
	onEveryStore(t, func(s scene) {
		s.setTTL(time.Minute) // here the daemon is down more than it is up
		c := s.checkout("survivor")
		loop := c.script(`touch begun; while $TF apply -auto-approve; do [ ! -e enough ] || exit 0; done; exit 1`)
		applies := c.start(loop)
		rig.Eventually(s, "the applies to begin", func() bool { return rig.Exists(c.path("begun")) })

		var enough atomic.Bool
		var cycles atomic.Int64
		var workers sync.WaitGroup
		acks := make([][]acknowledged, 4)
		for w := range acks {
			workers.Go(func() {
				for i := 0; !enough.Load() && s.Context().Err() == nil; i++ {
					// Every tenth takes several chunks. No name has more versions than are kept.
					content := fmt.Sprint(w, i, noise(100+(300<<10)*(i%10/9)))
					ack, err := cycle(s.Context(), s.daemon, fmt.Sprintf("load/%d/%d", w, i/50), content)
					if err != nil && !strings.Contains(err.Error(), "no lockd daemon") {
						s.Errorf("worker %d: %v", w, err)
						return
					} else if err == nil {
						acks[w] = append(acks[w], ack)
						cycles.Add(1)
					}
				}
			})
		}
		defer workers.Wait()
		defer enough.Store(true)
		random := rand.New(rand.NewPCG(1, 2))
		for range 8 {
			goal := cycles.Load() + 1 + random.Int64N(8)
			rig.Eventually(s, "more work", func() bool { return cycles.Load() >= goal || s.Failed() })
			s.daemon.Crash()
		}
		enough.Store(true)
		workers.Wait()
		c.write("enough", "")
		output := applies.Expect(0)
		s.daemon.Crash()

		kept := rig.Must(s.daemon.Client.Versions(s.Context(), name, 0))(s)
		n := strings.Count(output, "Apply complete")
		if n == 0 || len(kept.Versions) < n {
			s.Errorf("%d applies left %d versions", n, len(kept.Versions))
		}
		for _, ofWorker := range acks {
			for i, ack := range ofWorker {
				history := s.daemon.History(ack.name)
				place := slices.IndexFunc(history, func(e lease.Ended) bool { return e.Token == ack.token })
				if place < 0 {
					s.Fatalf("cycle %d of %s was acknowledged as %+v, and is not in the history", i, ack.name, ack)
				}
				ended := history[place]
				if ended.ID != ack.id || ended.End != lease.EndReleased ||
					sha256.Sum256([]byte(s.daemon.State(ack.name, ack.version))) != ack.digest {
					s.Errorf("cycle %d of %s was acknowledged as %+v, and its lease is now %+v",
						i, ack.name, ack, ended)
				}
			}
		}
	})
}

func TestFullDiskIsNamedAndHarmsNothing(t *testing.T) {
	t.Parallel()
	d := rig.StartDaemon(t, rig.DaemonOptions{})
	address, l := d.Addr+"/tf/a", rig.Must(d.Client.Acquire(t.Context(), "a", client.Request{}))(t)
	limitFiles := func(size uint64) {
		limit := &unix.Rlimit{Cur: size, Max: unix.RLIM_INFINITY}
		err := unix.Prlimit(d.Process.Process.Pid, unix.RLIMIT_FSIZE, limit, nil)
		if err != nil {
			t.Fatal(err)
		}
	}
	post(address, l.Secret, "good")
	limitFiles(2 << 20)
	status, _, text := post(address, l.Secret, noise(4<<20))
	if status != http.StatusInsufficientStorage || !strings.Contains(text, "the store is full") {
		t.Errorf("got %d %s", status, text)
	}
	err := l.Release(t.Context())
	if err != nil || d.State("a", 0) != "good" {
		t.Errorf("on a full disk the release gave %v, and the state is %q", err, d.State("a", 0))
	}
	limitFiles(unix.RLIM_INFINITY)
	status, _, text = post(address, "", noise(4<<20))
	if status != http.StatusOK {
		t.Errorf("with room again: %d %s", status, text)
	}
}

func TestStateUpToTheLimitOfASharedStoreComesBack(t *testing.T) {
	t.Parallel()
	for _, kind := range []cluster.Kind{cluster.Etcd, cluster.Consul} {
		t.Run(string(kind), func(t *testing.T) {
			options := rig.DaemonOptions{Store: cluster.Start(t, kind, cluster.Options{}).Spec("lockd")}
			writer, reader, content := rig.StartDaemon(t, options), rig.StartDaemon(t, options), noise(32<<20-64<<10)
			status, _, text := post(writer.Addr+"/tf/a", "", content)
			if status != http.StatusOK {
				t.Fatalf("got %d %s", status, text)
			}
			status, _, text = post(writer.Addr+"/tf/a", "", noise(32<<20))
			if status != http.StatusRequestEntityTooLarge || !strings.Contains(text, "32 MiB") {
				t.Errorf("past the limit: %d %s", status, text)
			}
			if reader.State("a", 0) != content {
				t.Error("another daemon reads something else")
			}
		})
	}
}

func TestStateCannotFillEtcdAndSoStopLocking(t *testing.T) {
	t.Parallel()
	for title, c := range map[string]struct {
		kind         cluster.Kind
		separateHTTP bool
	}{
		"etcd":          {cluster.Etcd, false},
		"current":       {cluster.CurrentEtcd, false},
		"separate HTTP": {cluster.CurrentEtcd, true},
	} {
		t.Run(title, func(t *testing.T) {
			store := cluster.Start(t, c.kind, cluster.Options{QuotaBytes: 32 << 20, SeparateHTTP: c.separateHTTP})
			d := rig.StartDaemon(t, rig.DaemonOptions{Store: store.Spec("lockd")})
			status, text := http.StatusOK, ""
			for i := 0; status == http.StatusOK; i++ {
				status, _, text = post(d.Addr+"/tf/a", "", noise(1<<20+i))
			}
			if status != http.StatusInsufficientStorage || !strings.Contains(text, "the rest is kept for locks") {
				t.Errorf("got %d %s", status, text)
			}
			d.Lockd("run", "a", "--", "true").Expect(0)
			d.AwaitFree("a")
		})
	}
}

func TestShutdownReleasesNothingAndKeepsTheQueue(t *testing.T) {
	t.Parallel()
	d := rig.StartDaemon(t, rig.DaemonOptions{})
	holder := rig.Must(d.Client.Acquire(t.Context(), name, client.Request{}))(t)
	var waiters []*rig.Process
	for n := 1; n <= 3; n++ {
		waiters = append(waiters, d.Lockd("run", name, "--", "sh", "-c", "echo token $LOCKD_FENCING_TOKEN"))
		d.AwaitWaiters(name, n)
	}
	d.Signal(syscall.SIGTERM)
	d.Expect(0, "leases stay as they are")
	d.Launch()
	d.AwaitReady()
	held := d.AwaitHolder(name)
	if held.ID != holder.ID || holder.Release(t.Context()) != nil {
		t.Fatalf("after a restart the holder is %+v", held)
	}
	for i, waiter := range waiters {
		waiter.Expect(0, fmt.Sprint("token ", i+2))
	}
}

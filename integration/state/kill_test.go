package state_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/lease"
)

func killedWhileWriting(t *testing.T, p place) {
	const kept = 3
	policies := fmt.Sprintf("policies: [{match: pruned/*, keep_versions: %d}, {match: whole, keep_versions: 300}]",
		kept)
	d := p.launch(t, policies)
	d.AwaitReady()
	names := []string{"pruned/a", "pruned/b", "whole"}
	// The content of a write follows from its number. Every other one has two chunks.
	content := func(write int) string { return noise(write, 100+write%2*260<<10) }
	acknowledged := make([]map[uint64]int, len(names))
	var writes atomic.Int64
	var enough atomic.Bool
	var writers sync.WaitGroup
	defer writers.Wait()
	defer enough.Store(true)
	for i, name := range names {
		acknowledged[i] = map[uint64]int{}
		writers.Go(func() {
			pace := time.Tick(20 * time.Millisecond)
			for write := 0; !enough.Load() && len(acknowledged[i]) < 200; write++ {
				a := post(d, name, "", content(write))
				if a.status == http.StatusOK {
					acknowledged[i][a.version] = write
					writes.Add(1)
					continue
				}
				<-pace
				if a.status != 0 && a.status != http.StatusServiceUnavailable {
					t.Errorf("a write gave %d %s", a.status, a.body)
				}
			}
		})
	}
	for round := range int64(4) {
		goal := writes.Load() + 4*kept + round
		rig.Eventually(t, "more writes", func() bool { return writes.Load() >= goal || t.Failed() })
		d.Crash()
	}
	enough.Store(true)
	writers.Wait()

	for i, name := range names {
		versions := rig.Must(d.Client.Versions(t.Context(), name, 0))(t)
		if name != "whole" && len(versions.Versions) != min(kept, int(versions.Current)) {
			t.Errorf("%s keeps %d of %d versions", name, len(versions.Versions), versions.Current)
		}
		for number, write := range acknowledged[i] {
			if (name == "whole" || number+kept > versions.Current) && d.State(name, number) != content(write) {
				t.Errorf("version %d of %s has changed", number, name)
			}
		}
	}
	// A backup reads the unacknowledged ones too.
	backUp(t, d)
}

// shown is all that a daemon shows of a name.
type shown struct {
	versions lease.Versions
	history  []lease.Ended
	contents []string
}

func show(t *testing.T, d *rig.Daemon, name string) shown {
	t.Helper()
	s := shown{versions: rig.Must(d.Client.Versions(t.Context(), name, 0))(t), history: d.History(name)}
	for _, v := range s.versions.Versions {
		s.contents = append(s.contents, d.State(name, v.Number))
	}
	return s
}

func (s shown) wantOn(t *testing.T, d *rig.Daemon, name string) {
	t.Helper()
	got := show(t, d, name)
	if !slices.Equal(got.contents, s.contents) ||
		fmt.Sprint(got.versions, got.history) != fmt.Sprint(s.versions, s.history) {
		t.Errorf("%s has changed: it has %+v and %+v, and had %+v and %+v",
			name, got.versions, got.history, s.versions, s.history)
	}
}

const commitCount = `lockd_store_seconds_count{operation="commit"}`

func killedWhileRestoring(t *testing.T, p place) {
	source := place{keyFile: p.keyFile}.start(t)
	names := []string{"a", "b", "c"}
	for i, name := range names {
		post(source, name, "", noise(i, 100)).want(t, http.StatusOK, "")
		post(source, name, "", noise(i, 600<<10)).want(t, http.StatusOK, "")
	}
	file := backUp(t, source)
	whole := rig.Must(os.ReadFile(file))(t)

	d := p.start(t)
	for _, sent := range []int{len(whole) * 9 / 10, len(whole) - 1} {
		commits := metric(d, commitCount) + 10
		body, feed := io.Pipe()
		answered := make(chan answer)
		go func() { answered <- send(http.MethodPut, d.Addr+"/v1/backup", "", body) }()
		rig.Must(feed.Write(whole[:sent]))(t)
		// The first kill comes after a whole name, and the second as that is cleared away.
		rig.Eventually(t, "the restore to be well under way", func() bool { return metric(d, commitCount) >= commits })
		d.KillTree()
		feed.Close()
		<-answered
		d.Launch()
		d.AwaitOutput("cannot be served yet")
		rig.Eventually(t, "the store to be open", func() bool {
			return strings.Contains(get(d, "/readyz").body, "restore")
		})
		for _, path := range []string{"/tf/a", "/tf/c", "/v1/locks/a", "/v1/states", "/readyz", "/v1/backup"} {
			get(d, path).want(t, http.StatusServiceUnavailable, "run `lockd restore` again")
		}
	}
	d.Lockd("restore", file).Expect(0, "restored 3 names and 6 versions")
	d.Crash()
	for _, name := range names {
		show(t, source, name).wantOn(t, d, name)
	}
}

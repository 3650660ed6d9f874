package faults_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/internal/faulty"
	"github.com/lockd/lockd/pkg/client"
	"github.com/lockd/lockd/pkg/lease"
)

// snapshots is a store's folder at three moments, with all that its daemon had acknowledged by the last two.
type snapshots struct {
	older, killed, stopped faulty.Folder
	// versions has each name's states, oldest first, and tokens its last token.
	versions map[string][]string
	tokens   map[string]uint64
	held     *client.Lease
}

func noise(seed, size int) string {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(content)
	return string(content)
}

func writeState(t *testing.T, l *client.Lease, d *rig.Daemon, content string) {
	t.Helper()
	request{http.MethodPost, "/tf/" + l.Name, l.Secret, []byte(content)}.expect(t, d, http.StatusOK)
}

func stop(d *rig.Daemon) {
	d.Signal(syscall.SIGTERM)
	d.Expect(0)
}

func serve(t *testing.T) snapshots {
	dir := t.TempDir()
	d := rig.StartDaemon(t, rig.DaemonOptions{Store: dir})
	s := snapshots{versions: map[string][]string{}, tokens: map[string]uint64{}}
	for round := range 3 {
		for n := range 6 {
			name := fmt.Sprint("prod/", n)
			l := rig.Must(d.Client.Acquire(t.Context(), name, client.Request{}))(t)
			content := noise(10*round+n, 200+n*n*1500)
			writeState(t, l, d, content)
			rig.Must(0, l.Release(t.Context()))(t)
			s.versions[name], s.tokens[name] = append(s.versions[name], content), l.Token
		}
		if round == 1 {
			s.older = faulty.ReadFolder(t, dir)
		}
		if round < 2 {
			stop(d)
			d.Launch()
			d.AwaitReady()
		}
	}
	s.held = rig.Must(d.Client.Acquire(t.Context(), "held", client.Request{TTL: time.Hour}))(t)
	s.held.Detach()
	s.killed = faulty.ReadFolder(t, dir)
	stop(d)
	s.stopped = faulty.ReadFolder(t, dir)
	return s
}

// launchOn returns a daemon that is ready, or nil if it has refused the folder in plain words and left it alone.
func launchOn(t *testing.T, files faulty.Folder) *rig.Daemon {
	t.Helper()
	dir := files.WriteTo(t, filepath.Join(t.TempDir(), "store"))
	d := rig.LaunchDaemon(t, rig.DaemonOptions{Store: dir})
	rig.Eventually(t, "the daemon to serve or refuse", func() bool {
		return d.Ended() || strings.Contains(d.Output(), "msg=serving")
	})
	if !d.Ended() {
		d.AwaitReady()
		return d
	}
	output := d.Expect(1)
	if !strings.Contains(output, "lockd restore") && !strings.Contains(output, "upgrade lockd") {
		t.Errorf("the refusal names no way back: %s", output)
	}
	if !maps.EqualFunc(files, faulty.ReadFolder(t, dir), bytes.Equal) {
		t.Error("the refused folder was changed")
	}
	return nil
}

// check fails if the daemon shows anything but what was acknowledged. It may refuse a version as damaged.
func (s snapshots) check(t *testing.T, d *rig.Daemon) {
	t.Helper()
	for name, versions := range s.versions {
		// Version 0 is the current one.
		for number, want := range slices.Insert(slices.Clone(versions), 0, versions[len(versions)-1]) {
			var got strings.Builder
			err := d.Client.ReadState(t.Context(), name, uint64(number), &got)
			if err == nil && got.String() != want || err != nil && !strings.Contains(err.Error(), "damaged") {
				t.Errorf("version %d of %s reads as %d bytes of %d: %v", number, name, got.Len(), len(want), err)
			}
		}
		history := d.History(name)
		if len(history) != len(versions) || history[0].Token != s.tokens[name] {
			t.Errorf("the history of %s is %+v", name, history)
		}
	}
	_, err := d.Client.Acquire(t.Context(), s.held.Name, client.Request{})
	held, refused := errors.AsType[*lease.HeldError](err)
	if !refused || held.Holders[0].ID != s.held.ID {
		t.Errorf("asking for a name that was held gave %v", err)
	}
}

func TestDamagedStore(t *testing.T) {
	t.Parallel()
	s := serve(t)
	t.Run("is refused", s.testKnownDamage)
	t.Run("is refused or served whole", s.testRandomDamage)
	t.Run("has a way back", s.testWayBack)
}

func (s snapshots) testKnownDamage(t *testing.T) {
	const database, journal = "lockd.db", "lockd.journal"
	for name, c := range map[string]struct {
		origin faulty.Folder
		file   string
		data   []byte
	}{
		"no database after a stop":       {s.stopped, database, nil},
		"no database after a kill":       {s.killed, database, nil},
		"an empty database":              {s.stopped, database, []byte{}},
		"a database cut short":           {s.stopped, database, s.stopped[database][:8*os.Getpagesize()]},
		"an older database after a stop": {s.stopped, database, s.older[database]},
		"an older database after a kill": {s.killed, database, s.older[database]},
		"a zeroed journal":               {s.killed, journal, make([]byte, len(s.killed[journal]))},
		"an older journal":               {s.killed, journal, s.older[journal]},
		"a journal with no last commit":  {s.killed, journal, withoutLast(s.killed[journal], s.held.ID)},
	} {
		t.Run(name, func(t *testing.T) {
			files := maps.Clone(c.origin)
			files[c.file] = c.data
			if c.data == nil {
				delete(files, c.file)
			}
			if launchOn(t, files) != nil {
				t.Error("the daemon serves it")
			}
		})
	}
}

// withoutLast zeroes the last place that holds text.
func withoutLast(data []byte, text string) []byte {
	data = bytes.Clone(data)
	clear(data[bytes.LastIndex(data, []byte(text)):][:len(text)])
	return data
}

func (s snapshots) testRandomDamage(t *testing.T) {
	const ways = 200
	random, refused := rand.New(rand.NewPCG(1, 2)), 0
	for n := range ways {
		files := maps.Clone([]faulty.Folder{s.killed, s.stopped}[n%2])
		t.Run(files.Damage(s.older, random), func(t *testing.T) {
			d := launchOn(t, files)
			if d == nil {
				refused++
				return
			}
			s.check(t, d)
		})
	}
	t.Logf("%d of %d were refused", refused, ways)
	if refused < ways/10 || refused > ways-ways/10 {
		t.Errorf("%d of %d were refused, so one outcome was hardly tried", refused, ways)
	}
}

func lockd(t *testing.T, args ...string) *rig.Process {
	cmd := exec.Command(rig.Binary(t), args...)
	cmd.Env = rig.Env(t)
	return rig.Start(t, cmd)
}

func (s snapshots) testWayBack(t *testing.T) {
	work := t.TempDir()
	dir, backup, fresh := filepath.Join(work, "store"), filepath.Join(work, "backup"), filepath.Join(work, "new")
	s.killed.WriteTo(t, dir)
	lockd(t, "check", "--store", dir).Expect(0, "whole: 7 of 7 names, and 18 versions")

	// One name loses its list of versions, another its record, and a third the content of its oldest version.
	files := maps.Clone(s.stopped)
	for _, text := range []string{`state/prod/1`, `idle/prod/2`, s.versions["prod/5"][0][:16]} {
		damaged := text[:len(text)-1] + "!"
		if !bytes.Contains(files["lockd.db"], []byte(text)) {
			t.Fatalf("the database has no %q", text)
		}
		files["lockd.db"] = bytes.ReplaceAll(files["lockd.db"], []byte(text), []byte(damaged))
	}
	files.WriteTo(t, dir)
	lockd(t, "check", dir).Expect(1, "the current state of prod/1", "version 1 of prod/5",
		"5 of 7 names", "lockd restore")
	var report struct{ Whole bool }
	err := json.Unmarshal([]byte(lockd(t, "check", dir, "--json").Expect(1, `"version": 1`)), &report)
	if err != nil || report.Whole {
		t.Errorf("the report is %+v: %v", report, err)
	}

	lockd(t, "backup", backup, "--store", dir).Expect(1, "--skip-damaged")
	lockd(t, "backup", backup, "--store", dir, "--skip-damaged").Expect(0, "may be missing")
	lockd(t, "restore", backup, "--store", fresh).Expect(0)
	d := rig.StartDaemon(t, rig.DaemonOptions{Store: fresh})
	request{method: http.MethodGet, path: "/tf/prod/1"}.expect(t, d, http.StatusInternalServerError)
	for _, name := range []string{"prod/0", "prod/2", "prod/5"} {
		l := rig.Must(d.Client.Acquire(t.Context(), name, client.Request{}))(t)
		l.Detach()
		if d.State(name, 0) != s.versions[name][2] || l.Token <= s.tokens[name] {
			t.Errorf("%s has another state, or its token %d repeats", name, l.Token)
		}
	}
	d.Lockd("check").Expect(1, "the current state of prod/1", "version 1 of prod/5", "whole: 4 of 6 names")
}

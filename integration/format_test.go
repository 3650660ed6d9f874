package integration

import (
	"archive/zip"
	"errors"
	"flag"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/client"
	"github.com/lockd/lockd/pkg/lease"
)

var update = flag.Bool("update", false, "make the fixtures of format 1 anew; never once a release has had that format")

// The fixtures are an embedded store and its backup, as format 1 left them. Every later version must open both.
const (
	storeFixture  = "testdata/format-1.zip"
	backupFixture = "testdata/format-1.backup"

	fixtureKey   = "bG9ja2QncyBmaXh0dXJlcyBoYXZlIHRoaXMga2V5ISE="
	firstSecret  = "the-first-lease-secret"
	secondSecret = "the-second-lease-secret"
	deletedName  = "dev/deleted"
	lastNote     = "journalled"
)

// fixtureState fills more than one chunk, and several encrypted segments.
var fixtureState = noise(260 << 10)

func withFixtureKey(t *testing.T, store string) *rig.Daemon {
	keyFile := rig.WriteFile(t, t.TempDir(), "keys", fixtureKey)
	return rig.StartDaemon(t, rig.DaemonOptions{Store: store, Args: []string{"--state-key-file", keyFile}})
}

func wantCall(t *testing.T, want int, method, address, secret, body string) {
	t.Helper()
	r := rig.Must(http.NewRequest(method, address, strings.NewReader(body)))(t)
	if secret != "" {
		r.Header.Set("Lease-Secret", secret)
	}
	response, err := http.DefaultClient.Do(r)
	if err != nil || response.Body.Close() != nil || response.StatusCode != want {
		t.Fatalf("%s %s gave %v, %v; want %d", method, address, response, err, want)
	}
}

func makeFixtures(t *testing.T) {
	dir := t.TempDir()
	stop := func(d *rig.Daemon) { d.Signal(syscall.SIGTERM); d.Expect(0) }
	d := rig.StartDaemon(t, rig.DaemonOptions{Store: dir})
	wantCall(t, 200, "POST", d.Addr+"/v1/locks/"+name, firstSecret, `{"who":"first","operation":"apply"}`)
	wantCall(t, 200, "POST", d.Addr+"/tf/"+name, firstSecret, "one")
	wantCall(t, 204, "DELETE", d.Addr+"/v1/locks/"+name, firstSecret, `{"end":"crashed"}`)
	wantCall(t, 200, "POST", d.Addr+"/tf/"+deletedName, "", "gone")
	wantCall(t, 200, "DELETE", d.Addr+"/tf/"+deletedName, "", "")
	stop(d)

	d = withFixtureKey(t, dir)
	wantCall(t, 200, "POST", d.Addr+"/v1/locks/"+name, secondSecret, `{"who":"second","operation":"plan","ttl":"1h"}`)
	wantCall(t, 409, "POST", d.Addr+"/tf/"+name, firstSecret, "refused")
	wantCall(t, 200, "POST", d.Addr+"/tf/"+name, secondSecret, fixtureState)
	d.Lockd("backup", rig.Must(filepath.Abs(backupFixture))(t)).Expect(0)
	stop(d)

	// The last commit is in the journal alone. A new journal is mostly zeros, which keeps the fixture small.
	rig.Must(0, os.Remove(filepath.Join(dir, "lockd.journal")))(t)
	d = withFixtureKey(t, dir)
	wantCall(t, 200, "POST", d.Addr+"/v1/note/"+name, secondSecret, `{"note":"`+lastNote+`"}`)
	d.KillTree()

	file := rig.Must(os.Create(storeFixture))(t)
	packed := zip.NewWriter(file)
	err := errors.Join(packed.AddFS(os.DirFS(dir)), packed.Close(), file.Close())
	if err != nil {
		t.Fatal(err)
	}
}

func wantFixtureContent(t *testing.T, d *rig.Daemon) {
	first := d.History(name)[len(d.History(name))-1]
	if first.Who != "first" || first.End != lease.EndCrashed {
		t.Errorf("the history starts with %+v", first)
	}
	if d.State(name, 1) != "one" || d.State(name, 2) != "refused" ||
		d.State(name, 0) != fixtureState || d.State(deletedName, 1) != "gone" {
		t.Error("a version has changed")
	}
	kept := rig.Must(d.Client.Versions(t.Context(), name, 0))(t)
	v := kept.Versions
	if len(v) != 3 || v[0].Key != "a735bc7f" || v[0].Who != "second" || v[1].Refused == "" || v[2].Key != "" {
		t.Errorf("the versions are %+v", kept)
	}
	status := d.Status(name)
	if status.RefusedVersion != 2 || status.Previous.Who != "first" {
		t.Errorf("the status is %+v", status)
	}
	wantCall(t, 404, "GET", d.Addr+"/tf/"+deletedName, "", "")
	wantCall(t, 410, "PUT", d.Addr+"/v1/locks/"+name, firstSecret, "")
	wantCall(t, 409, "POST", d.Addr+"/tf/"+name, firstSecret, "late")
}

func TestFixturesOfFormat1OpenWhole(t *testing.T) {
	t.Parallel()
	if *update {
		makeFixtures(t)
	}
	nextToken := func(t *testing.T, d *rig.Daemon) uint64 {
		next := rig.Must(d.Client.Acquire(t.Context(), name, client.Request{}))(t)
		next.Detach()
		return next.Token
	}
	t.Run("store", func(t *testing.T) {
		d := withFixtureKey(t, unpackFixture(t))
		d.Crash() // what the upgrade left must open too
		wantFixtureContent(t, d)
		held := rig.Must(d.Client.Resume(t.Context(), name, secondSecret))(t)
		if held.Current().Note != lastNote {
			t.Errorf("the lease is %+v", held.Current())
		}
		status, version, _ := post(d.Addr+"/tf/"+name, held.Secret, "next")
		if status != http.StatusOK || version != 5 || held.Release(t.Context()) != nil {
			t.Errorf("the holder's write gave %d, version %d", status, version)
		}
		token := nextToken(t, d)
		if token != 3 {
			t.Errorf("the next token is %d", token)
		}
	})
	t.Run("backup", func(t *testing.T) {
		d := withFixtureKey(t, "")
		d.Lockd("restore", rig.Must(filepath.Abs(backupFixture))(t)).
			Expect(0, "restored 2 names and 5 versions", "ended 1 lease")
		wantFixtureContent(t, d)
		wantCall(t, 409, "POST", d.Addr+"/tf/"+name, secondSecret, "next")
		ends := []lease.End{d.History(name)[0].End, d.History(name)[1].End}
		token := nextToken(t, d)
		if token < 1e15 || !slices.Equal(ends, []lease.End{lease.EndRevoked, lease.EndCrashed}) {
			t.Errorf("the next token is %d, after the endings %v", token, ends)
		}
	})
}

func unpackFixture(t *testing.T) (dir string) {
	packed, dir := rig.Must(zip.OpenReader(storeFixture))(t), t.TempDir()
	rig.Must(0, errors.Join(os.CopyFS(dir, packed), packed.Close()))(t)
	return dir
}

func TestDamagedStoreOfFormat1IsRefused(t *testing.T) {
	t.Parallel()
	for file, content := range map[string][]byte{"lockd.db": nil, "lockd.journal": make([]byte, 1<<20)} {
		dir := unpackFixture(t)
		rig.Must(0, os.WriteFile(filepath.Join(dir, file), content, 0o600))(t)
		rig.LaunchDaemon(t, rig.DaemonOptions{Store: dir}).Expect(1, file, "lockd restore")
	}
}

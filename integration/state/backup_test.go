package state_test

import (
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/client"
)

// moving takes one team through every kind of store, with its daemons stopped for each move.
func (s servers) moving(t *testing.T) {
	p := s.place(t, "key")
	d := p.start(t)
	files := []string{rig.WriteFile(t, t.TempDir(), "large", noise(1, 4<<20+1))}
	for _, up := range []string{"..", "../.."} {
		// Real states are used too, where they are at hand.
		samples, _ := filepath.Glob(filepath.Join(rig.Root(), up, "shared/samples/state/*.tfstate"))
		files = append(files, samples...)
	}
	for _, file := range files {
		d.Lockd("state", "put", name, file).Expect(0)
		if d.State(name, 0) != string(rig.Must(os.ReadFile(file))(t)) {
			t.Errorf("%s has changed", file)
		}
	}
	var token uint64
	for _, kind := range []string{"consul key", "etcd s3 key", "consul s3 key", "key"} {
		l := rig.Must(d.Client.Acquire(t.Context(), name, client.Request{}))(t)
		if l.Release(t.Context()) != nil || l.Token <= token {
			t.Errorf("token %d follows %d", l.Token, token)
		}
		token = l.Token
		want, file, next := show(t, d, name), filepath.Join(t.TempDir(), "backup"), s.place(t, kind)
		d.Signal(syscall.SIGTERM)
		d.Expect(0)
		p.direct(t, "backup", file).Expect(0, "saved 1 name", "needs these keys")
		if p.bucket != "" && next.bucket != "" {
			next.bucket = p.bucket
		}
		next.direct(t, "restore", file).Expect(0, "restored 1 name")
		next.direct(t, "restore", file).Expect(1, "in use")
		p, d = next, next.start(t)
		if bytes.Contains(rig.Must(os.ReadFile(file))(t), []byte(noise(1, 64)[32:])) {
			t.Error("the backup is not encrypted")
		}
		want.wantOn(t, d, name)
	}
}

func TestBadBackupsAndStoresAreRefusedWithTheirCause(t *testing.T) {
	t.Parallel()
	used := place{store: t.TempDir()}
	d, dir := used.start(t), t.TempDir()
	post(d, name, "", noise(1, 2<<20)).want(t, http.StatusOK, "")
	file := backUp(t, d)
	whole := string(rig.Must(os.ReadFile(file))(t))
	fresh := place{store: filepath.Join(dir, "new")}
	for want, content := range map[string]string{
		"truncated": whole[:len(whole)/2], "checksum does not match": whole[:1<<20] + "?!" + whole[1<<20+2:],
		"upgrade lockd": strings.Replace(whole, `"format":1`, `"format":2`, 1), "not a lockd backup": "{}",
	} {
		fresh.direct(t, "restore", rig.WriteFile(t, dir, "bad", content)).Expect(1, want)
	}
	fresh.direct(t, "restore", file, "--check").Expect(0, "whole, with 1 name and 1 version")
	fresh.direct(t, "backup", file).Expect(1, "there is no store")
	if rig.Exists(fresh.store) {
		t.Error("a store was made")
	}
	place{}.start(t).Lockd("backup", file).Expect(1, "the store is empty")
	used.direct(t, "restore", file).Expect(1, "in use by another process")
	d.Lockd("restore", file).Expect(1, "the store is in use")
	if d.State(name, 0) != noise(1, 2<<20) || string(rig.Must(os.ReadFile(file))(t)) != whole {
		t.Error("the state or the backup has changed")
	}
}

func TestTarAndGunzipGetAStateOutOfABackup(t *testing.T) {
	t.Parallel()
	d := place{}.start(t)
	post(d, name, "", "the state").want(t, http.StatusOK, "")
	var state bytes.Buffer
	script := `lockd backup - > backup; tar -xf backup; ` +
		`gunzip < "$(dirname "$(grep -l "\"name\":\"$0\"" names/*/name.json)")/1.gz"`
	cmd := d.Command("sh", "-ec", script, name)
	cmd.Stdout = &state
	rig.Start(t, cmd).Expect(0, "saved 1 name")
	if state.String() != "the state" {
		t.Errorf("got %q", state.String())
	}
}

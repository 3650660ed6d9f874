// Package state_test tests versions, encryption, S3 and backups with the real lockd, Terraform, etcd, Consul and MinIO.
package state_test

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"io"
	mathrand "math/rand/v2"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/rig"
)

const name = "prod/réseau eu"

// servers are shared by all the stories of one test.
type servers struct {
	etcd, consul *cluster.Cluster
	minio        *cluster.MinIO
}

func startServers(t testing.TB) servers {
	return servers{
		cluster.Start(t, cluster.Etcd, cluster.Options{}),
		cluster.Start(t, cluster.Consul, cluster.Options{}),
		cluster.StartMinIO(t),
	}
}

func TestOnRealServers(t *testing.T) {
	t.Parallel()
	s := startServers(t)
	tell := func(title string, story func(*testing.T)) {
		t.Run(title, func(t *testing.T) { t.Parallel(); story(t) })
	}
	for _, kind := range []string{"embedded", "etcd key", "consul", "etcd s3 key"} {
		tell("KilledWhileWritingAndPruning/"+kind, func(t *testing.T) { killedWhileWriting(t, s.place(t, kind)) })
		tell("KilledWhileRestoring/"+kind, func(t *testing.T) { killedWhileRestoring(t, s.place(t, kind)) })
	}
	tell("MovingFromStoreToStore", s.moving)
	tell("OnlyPointersStayInTheStore", s.onlyPointers)
	tell("DaemonsMustAgreeOnTheBucket", s.agreeingOnTheBucket)
	tell("MissingObjectIsAnError", s.missingObject)
}

// place is where a daemon keeps things. An empty store is a new folder.
type place struct {
	store, keyFile, bucket string
	env                    []string
}

// place returns a new one with all that kind lists: "etcd" or "consul", "s3", "key".
func (s servers) place(t testing.TB, kind string) place {
	p := place{store: t.TempDir()}
	for word := range strings.FieldsSeq(kind) {
		switch word {
		case "etcd":
			p.store = s.etcd.Spec(rand.Text())
		case "consul":
			p.store = s.consul.Spec(rand.Text())
		case "s3":
			p.bucket, p.env = s.minio.NewBucket(t), s.minio.Env()
		case "key":
			p.keyFile = rig.WriteFile(t, t.TempDir(), "keys", theKey)
		}
	}
	return p
}

var theKey = base64.StdEncoding.EncodeToString([]byte(noise(1, 32)))

func (p place) s3Flag() []string {
	if p.bucket == "" {
		return nil
	}
	return []string{"--state-s3", "s3://" + p.bucket + "/lockd/"}
}

func (p place) launch(t testing.TB, config string) *rig.Daemon {
	t.Helper()
	return rig.LaunchDaemon(t, rig.DaemonOptions{
		Store:  p.store,
		Config: config,
		Env:    p.env,
		Args:   append(p.s3Flag(), "--state-key-file", p.keyFile),
	})
}

func (p place) start(t testing.TB) *rig.Daemon {
	t.Helper()
	d := p.launch(t, "")
	d.AwaitReady()
	return d
}

// direct runs a command on the store itself, with no daemon and no key.
func (p place) direct(t testing.TB, args ...string) *rig.Process {
	t.Helper()
	cmd := exec.Command(rig.Binary(t), slices.Concat(args, []string{"--store", p.store}, p.s3Flag())...)
	cmd.Env = rig.Env(t, p.env...)
	return rig.Start(t, cmd)
}

// objects returns the keys of the chunks in a bucket.
func (s servers) objects(t testing.TB, bucket string) (keys []string) {
	t.Helper()
	listing := rig.Must(s.minio.Client.ListObjectsV2(t.Context(), &s3.ListObjectsV2Input{Bucket: &bucket}))(t).Contents
	for _, object := range listing {
		if strings.Contains(*object.Key, "/blob/") {
			keys = append(keys, *object.Key)
		}
	}
	return keys
}

// noise does not compress.
func noise(seed, size int) string {
	content := make([]byte, size)
	_, _ = mathrand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(seed >> 16)}).Read(content)
	return string(content)
}

// answer is an HTTP answer. Its status is 0 if none came, and err is set if it broke off.
type answer struct {
	status  int
	version uint64
	body    string
	err     error
}

func send(method, address, secret string, body io.Reader) answer {
	r, _ := http.NewRequest(method, address, body) // the tests' addresses parse
	if secret != "" {
		r.Header.Set("Lease-Secret", secret)
	}
	response, err := http.DefaultClient.Do(r)
	if err != nil {
		return answer{err: err}
	}
	defer response.Body.Close()
	var text bytes.Buffer
	_, err = text.ReadFrom(response.Body)
	version, _ := strconv.ParseUint(response.Header.Get("State-Version"), 10, 64)
	return answer{response.StatusCode, version, text.String(), err}
}

func (a answer) want(t testing.TB, status int, text string) {
	t.Helper()
	if a.status != status || !strings.Contains(a.body, text) {
		t.Fatalf("got %d %.400q, %v; want %d and %q", a.status, a.body, a.err, status, text)
	}
}

func post(d *rig.Daemon, name, secret, content string) answer {
	return send(http.MethodPost, d.Addr+"/tf/"+name, secret, strings.NewReader(content))
}

func get(d *rig.Daemon, path string) answer { return send(http.MethodGet, d.Addr+path, "", nil) }

func backUp(t testing.TB, d *rig.Daemon) (file string) {
	t.Helper()
	file = filepath.Join(t.TempDir(), "backup")
	d.Lockd("backup", file).Expect(0, "saved")
	return file
}

// metric is zero for a series that the daemon does not have yet.
func metric(d *rig.Daemon, series string) float64 {
	_, rest, _ := strings.Cut(get(d, "/metrics").body, "\n"+series+" ")
	text, _, _ := strings.Cut(rest, "\n")
	value, _ := strconv.ParseFloat(text, 64)
	return value
}

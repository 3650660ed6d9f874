package state_test

import (
	"bytes"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/internal/stores"
	"github.com/lockd/lockd/pkg/client"
	"github.com/lockd/lockd/pkg/lease"
)

func (s servers) onlyPointers(t *testing.T) {
	p := s.place(t, "etcd s3 key")
	d, large := p.start(t), noise(1, 9<<20)
	stale := rig.Must(d.Client.Acquire(t.Context(), name, client.Request{}))(t)
	stale.Detach()
	post(d, name, stale.Secret, large).want(t, http.StatusOK, "")
	rig.Must(d.Client.Revoke(t.Context(), name, lease.Intervention{}))(t)
	post(d, name, stale.Secret, "stale").want(t, http.StatusConflict, "--version 2")

	// The upload is cut off once a part of it is in the bucket.
	rest, cut := io.Pipe()
	answered := make(chan answer)
	go func() {
		brokenBody := io.MultiReader(strings.NewReader(large[:5<<20]), rest, iotest.ErrReader(os.ErrClosed))
		answered <- send(http.MethodPost, d.Addr+"/tf/"+name, "", brokenBody)
	}()
	rig.Eventually(t, "a part of the upload", func() bool { return len(s.objects(t, p.bucket)) == 5 })
	cut.Close()
	<-answered
	rig.Eventually(t, "that part to be deleted", func() bool { return len(s.objects(t, p.bucket)) == 4 })
	other := p.start(t)
	if other.State(name, 0) != large || other.State(name, 2) != "stale" {
		t.Error("another daemon reads something else")
	}

	// Where an object lies is part of the stored format.
	layout := regexp.MustCompile(`^lockd/[A-Z2-7]{12}/blob/[A-Z2-7]{20}/[012]$`)
	store, size := rig.Must(stores.Open(t.Context(), p.store))(t), 0
	defer store.Close()
	for _, item := range rig.Must(store.List(t.Context(), "", "", 1000))(t) {
		size += len(item.Value)
	}
	for _, key := range s.objects(t, p.bucket) {
		object := rig.Must(s.minio.Client.GetObject(t.Context(), &s3.GetObjectInput{Bucket: &p.bucket, Key: &key}))(t)
		data := rig.Must(io.ReadAll(object.Body))(t)
		if size > 8<<10 || !layout.MatchString(key) || bytes.Contains(data, []byte(large[100:120])) {
			t.Errorf("the store holds %d bytes, or %s is misplaced or not encrypted", size, key)
		}
	}
}

func (s servers) agreeingOnTheBucket(t *testing.T) {
	p := s.place(t, "etcd s3")
	without, elsewhere, mistyped := p, p, p
	without.bucket, elsewhere.bucket, mistyped.bucket = "", s.minio.NewBucket(t), "no-such-bucket"
	mistyped.launch(t, "").Expect(1, "cannot write to s3://no-such-bucket/lockd", "NoSuchBucket")
	early := without.start(t)
	post(early, name, "", "from before").want(t, http.StatusOK, "")

	d := p.start(t)
	post(d, name, "", "in the bucket").want(t, http.StatusOK, "")
	answers := []answer{
		get(early, "/tf/"+name),
		get(early, "/tf/unused"),
		post(early, name, "", "x"),
		get(early, "/v1/backup"),
	}
	for _, a := range answers {
		a.want(t, http.StatusServiceUnavailable, "give --state-s3")
	}
	without.launch(t, "").Expect(1, "keeps its state in s3://"+p.bucket+"/lockd")
	elsewhere.launch(t, "").Expect(1, "is not in s3://"+elsewhere.bucket)
	d.Lockd("state", "rekey").Expect(0, "stored 1 version anew")

	// A copy of the bucket is as good as the bucket.
	bucket := &s3.ListObjectsV2Input{Bucket: &p.bucket}
	listing := rig.Must(s.minio.Client.ListObjectsV2(t.Context(), bucket))(t).Contents
	for _, object := range listing {
		from := url.PathEscape(p.bucket + "/" + *object.Key)
		copying := &s3.CopyObjectInput{Bucket: &elsewhere.bucket, Key: object.Key, CopySource: &from}
		rig.Must(s.minio.Client.CopyObject(t.Context(), copying))(t)
	}
	moved := elsewhere.start(t)
	if moved.State(name, 1) != "from before" || moved.State(name, 0) != "in the bucket" ||
		len(s.objects(t, p.bucket)) != 2 {
		t.Errorf("the copy reads otherwise; the bucket has %q", s.objects(t, p.bucket))
	}
}

func (s servers) missingObject(t *testing.T) {
	p := s.place(t, "s3")
	d := p.start(t)
	post(d, name, "", noise(1, 5<<20)).want(t, http.StatusOK, "")
	secondChunk := &s3.DeleteObjectInput{Bucket: &p.bucket, Key: &s.objects(t, p.bucket)[1]}
	rig.Must(s.minio.Client.DeleteObject(t.Context(), secondChunk))(t)
	post(d, "sound", "", "sound").want(t, http.StatusOK, "")

	for _, path := range []string{"/tf/" + name, "/v1/backup"} {
		a := get(d, path)
		if a.err == nil {
			t.Errorf("%s gave %d and %d bytes, with no error", path, a.status, len(a.body))
		}
	}
	get := d.Command("lockd", "state", "get", name)
	get.Stdout = io.Discard
	rig.Start(t, get).Expect(1, "broke off")
	dir := t.TempDir()
	d.Lockd("backup", filepath.Join(dir, "backup")).
		Expect(1, "version 1 of "+name, "chunk 1 is missing", "--skip-damaged")
	files := rig.Must(os.ReadDir(dir))(t)
	if len(files) > 0 {
		t.Errorf("the failed backup left %v", files)
	}
	d.Lockd("backup", filepath.Join(dir, "backup"), "--skip-damaged").
		Expect(0, "saved 2 names", "version 1 of "+name+" was damaged")
}

func TestLocksOutliveTheBucket(t *testing.T) {
	t.Parallel()
	s := servers{minio: cluster.StartMinIO(t)}
	p := s.place(t, "s3")
	p.env = append(p.env, "AWS_MAX_ATTEMPTS=1")
	d := p.start(t)
	post(d, name, "", "kept").want(t, http.StatusOK, "")
	s.minio.Kill()
	d.Crash()
	l := rig.Must(d.Client.Acquire(t.Context(), name, client.Request{}))(t)
	defer l.Detach()
	get(d, "/tf/"+name).want(t, http.StatusServiceUnavailable, "s3://"+p.bucket)
	post(d, name, l.Secret, "lost").want(t, http.StatusServiceUnavailable, "s3://"+p.bucket)
	s.minio.Restart()
	rig.Eventually(t, "the state to be back", func() bool { return get(d, "/tf/"+name).body == "kept" })
	post(d, name, l.Secret, "next").want(t, http.StatusOK, "")
}

package backends

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	dynamotypes "github.com/aws/aws-sdk-go-v2/service/dynamodb/types"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	s3types "github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/rig"
)

const (
	s3StateKey = "net/é state.tfstate"
	s3LockKey  = s3StateKey + ".tflock"
)

// s3Locking is a way in which the s3 backend locks.
type s3Locking struct{ file, item bool }

var (
	byFile     = s3Locking{file: true}
	byItem     = s3Locking{item: true}
	s3Lockings = map[string]s3Locking{"file": byFile, "item": byItem, "both": {true, true}}
)

type awsServers struct {
	minio    *cluster.MinIO
	dynamoDB *cluster.DynamoDB
}

func startAWS(t testing.TB) awsServers {
	return awsServers{cluster.StartMinIO(t), cluster.StartDynalite(t)}
}

// s3Place is a bucket and a table that nobody else uses.
type s3Place struct {
	awsServers
	owner         testing.TB
	bucket, table string
}

func (servers awsServers) newPlace(t testing.TB) s3Place {
	return s3Place{servers, t, servers.minio.NewBucket(t), servers.dynamoDB.NewTable(t)}
}

func (p s3Place) name(key string) string { return "s3/" + p.bucket + "/" + key }

// block leaves the endpoints to the environment, so that each run can have its own.
func (p s3Place) block(locking s3Locking, key, more string) string {
	if locking.item {
		more += fmt.Sprintf("\ndynamodb_table = %q", p.table)
	}
	return fmt.Sprintf(`backend "s3" {
		bucket                      = %q
		key                         = %q
		use_lockfile                = %t
		use_path_style              = true
		skip_credentials_validation = true
		skip_requesting_account_id  = true
		skip_metadata_api_check     = true
		%s
	}`, p.bucket, key, locking.file, more)
}

func (p s3Place) state(locking s3Locking, more string) backendState {
	return backendState{
		block:   p.block(locking, s3StateKey, more),
		env:     append(p.minio.Env(), "AWS_ENDPOINT_URL_DYNAMODB="+p.dynamoDB.URL),
		name:    p.name(s3StateKey),
		lock:    func() string { return p.lock(s3StateKey) },
		content: func() string { return p.object(s3StateKey) },
	}
}

// lock returns the lock file and the item of a state, as far as they exist.
func (p s3Place) lock(key string) string {
	return p.object(key+".tflock") + p.attribute(key, "Info") + p.attribute(key, "Lockd")
}

// object returns "" if there is none.
func (p s3Place) object(key string) string {
	p.owner.Helper()
	out, err := p.minio.Client.GetObject(p.owner.Context(), &s3.GetObjectInput{Bucket: &p.bucket, Key: &key})
	_, missing := errors.AsType[*s3types.NoSuchKey](err)
	if missing {
		return ""
	}
	defer rig.Must(out, err)(p.owner).Body.Close()
	return string(rig.Must(io.ReadAll(out.Body))(p.owner))
}

func (p s3Place) put(key, content string) {
	p.owner.Helper()
	in := &s3.PutObjectInput{Bucket: &p.bucket, Key: &key, Body: strings.NewReader(content)}
	rig.Must(p.minio.Client.PutObject(p.owner.Context(), in))(p.owner)
}

func (p s3Place) keys() (keys []string) {
	p.owner.Helper()
	in := &s3.ListObjectsV2Input{Bucket: &p.bucket}
	page := rig.Must(p.minio.Client.ListObjectsV2(p.owner.Context(), in))(p.owner)
	for _, object := range page.Contents {
		keys = append(keys, *object.Key)
	}
	return keys
}

// attribute returns a string of the item BUCKET/KEY, or "".
func (p s3Place) attribute(key, name string) string {
	p.owner.Helper()
	path := &dynamotypes.AttributeValueMemberS{Value: p.bucket + "/" + key}
	id := map[string]dynamotypes.AttributeValue{"LockID": path}
	in := &dynamodb.GetItemInput{TableName: &p.table, Key: id, ConsistentRead: new(true)}
	found := rig.Must(p.dynamoDB.Client.GetItem(p.owner.Context(), in))(p.owner)
	value, isText := found.Item[name].(*dynamotypes.AttributeValueMemberS)
	if !isText {
		return ""
	}
	return value.Value
}

// s3Site is a site with a place of its own. Its $TF is Terraform until it is told otherwise.
type s3Site struct {
	*site
	s3Place
	// leaseName is that of the state at s3StateKey.
	leaseName string
}

func (servers awsServers) newSite(t testing.TB) *s3Site {
	place := servers.newPlace(t)
	s := &s3Site{newSite(t).using("terraform"), place, place.name(s3StateKey)}
	s.env = append(s.env, place.state(byFile, "").env...)
	return s
}

// s3Stories runs each on a site of its own, side by side, and all on the same servers.
func s3Stories(t *testing.T, all map[string]func(*s3Site)) {
	t.Parallel()
	servers := startAWS(t)
	for name, story := range all {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			story(servers.newSite(t))
		})
	}
}

// prepare initialises the folder. more holds further settings of the backend.
func (s *s3Site) prepare(locking s3Locking, more string) {
	s.t.Helper()
	s.configure(s.block(locking, s3StateKey, more))
	s.run(`-- "$TF" init`).Expect(0)
}

// shortRun is a script for a run whose TTL is short.
func shortRun(rest string) string { return fmt.Sprintf("exec lockd run --ttl %s %s", *shortTTL, rest) }

// lockFileContent is what the tests need of a lock file.
type lockFileContent struct {
	ID, Who string
	Lockd   struct {
		Format             int
		Store, Name, Lease string
		Token, Beat        uint64
	}
}

// lockFile returns one that must be there.
func (s *s3Site) lockFile(key string) (lock lockFileContent) {
	s.t.Helper()
	content := s.object(key)
	err := json.Unmarshal([]byte(content), &lock)
	if err != nil {
		s.t.Fatalf("%s holds %q: %v", key, content, err)
	}
	return lock
}

func (s *s3Site) expectObject(key, want string) {
	s.t.Helper()
	got := s.object(key)
	if got != want {
		s.t.Errorf("%s holds %q, want %q", key, got, want)
	}
}

func (s *s3Site) expectLockOf(id string) {
	s.t.Helper()
	lock := s.lock(s3StateKey)
	if !strings.Contains(lock, id) {
		s.t.Errorf("the lock is %q, want that of %s", lock, id)
	}
}

func (s *s3Site) expectFree(key string) {
	s.t.Helper()
	lock := s.lock(key)
	if lock != "" {
		s.t.Errorf("a lock is left: %s", lock)
	}
}

func (s *s3Site) expectApplied(key string) {
	s.t.Helper()
	state := s.object(key)
	if !strings.Contains(state, `"gated"`) {
		s.t.Errorf("%s holds %q, want the state of an apply", key, state)
	}
	s.expectFree(key)
}

// interceptor is given each request on its way to a server, and the way on.
type interceptor func(w http.ResponseWriter, r *http.Request, server http.Handler)

// via returns the variables, as words for a shell, that lead a run to S3 and DynamoDB through meddle.
func (s *s3Site) via(intercept interceptor) string {
	proxy := func(target string) string {
		server := cluster.Proxy(rig.Must(url.Parse(target))(s.t))
		server.ErrorLog = log.New(io.Discard, "", 0) // runs are killed in the middle of calls
		serve := func(w http.ResponseWriter, r *http.Request) { intercept(w, r, server) }
		front := httptest.NewServer(http.HandlerFunc(serve))
		s.t.Cleanup(front.Close)
		return front.URL
	}
	return "AWS_ENDPOINT_URL_S3=" + proxy(s.minio.URL) + " AWS_ENDPOINT_URL_DYNAMODB=" + proxy(s.dynamoDB.URL) + " "
}

// alwaysVia leads every later command through meddle.
func (s *s3Site) alwaysVia(intercept interceptor) {
	s.env = append(s.env, strings.Fields(s.via(intercept))...)
}

func isOnLockFile(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, ".tflock") }

func isForDynamoDB(r *http.Request) bool { return r.Header.Get("X-Amz-Target") != "" }

func isStateWrite(r *http.Request) bool {
	return r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, ".tfstate")
}

// answerAsAWS fails a request with one of the service's codes.
func answerAsAWS(w http.ResponseWriter, r *http.Request, status int, code string) {
	if isForDynamoDB(r) {
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprintf(w, `{"__type": "%sException"}`, code)
		return
	}
	w.WriteHeader(status)
	fmt.Fprintf(w, "<Error><Code>%s</Code></Error>", code)
}

func expectAbsent(t testing.TB, output string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if strings.Contains(output, text) {
			t.Errorf("%q was printed:\n%s", text, output)
		}
	}
}

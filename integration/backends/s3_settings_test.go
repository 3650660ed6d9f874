package backends

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"github.com/lockd/lockd/integration/cluster"
)

func TestS3SettingsAndServers(t *testing.T) {
	s3Stories(t, map[string]func(*s3Site){
		"terraform/the backend's identity and cipher": func(s *s3Site) { backendSettings(s, "terraform") },
		"tofu/the backend's identity and cipher":      func(s *s3Site) { backendSettings(s, "tofu") },
		"a role with no right that Terraform lacks":   leastRights,
		"a role that may not list the workspaces":     unlistedWorkspace,
		"an account that is not allowed":              wrongAccount,
		"a server that wants If-Match without quotes": unquotedETags,
		"a server that refuses a conditional DELETE":  noConditionalDelete,
		"a server that ignores conditions":            ignoredConditions,
		"a backend with no lock":                      noLocking,
	})
}

func backendSettings(s *s3Site, tool string) {
	var mu sync.Mutex
	writes := map[bool]http.Header{} // by whether it was the marker's
	s.alwaysVia(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == http.MethodPut {
			mu.Lock()
			writes[isOnLockFile(r)] = r.Header.Clone()
			mu.Unlock()
		}
		server.ServeHTTP(w, r)
	})
	s.using(tool)
	s.Write("infra/credentials", "[state]\r\naws_access_key_id = "+s.minio.AccessKey+
		"\r\naws_secret_access_key = "+s.minio.SecretKey+"\r\n")
	// The environment's identity is for the providers, and its general endpoint answers nothing.
	s.env = append(s.env, "AWS_ACCESS_KEY_ID=providers", "AWS_SHARED_CREDENTIALS_FILE=credentials",
		"AWS_ENDPOINT_URL=http://"+cluster.FreeAddress())
	s.configure(s.block(byFile, s3StateKey, `profile = "state"
		endpoints   = { sts = "`+s.minio.URL+`" }
		assume_role = { role_arn = "arn:aws:iam::123456789012:role/state", session_name = "test", duration = "20m" }
		encrypt     = true
		kms_key_id  = "`+cluster.MinIOKMSKey+`"
		acl         = "private"`))
	s.sh(`mv *.tf infra; "$TF" -chdir=infra init`).Expect(0)
	p := s.atGate("a", `exec lockd run -- "$TF" -chdir=infra apply -auto-approve`)
	if s.lockFile(s3LockKey).Lockd.Format != 2 {
		s.t.Error("the lock is not lockd's")
	}
	s.OpenGate("a")
	p.Expect(0)
	s.expectApplied(s3StateKey)
	mu.Lock()
	defer mu.Unlock()
	for _, header := range []string{"Server-Side-Encryption", "Server-Side-Encryption-Aws-Kms-Key-Id", "Acl"} {
		got, want := writes[true].Get("X-Amz-"+header), writes[false].Get("X-Amz-"+header)
		if got != want || want == "" {
			s.t.Errorf("%s is %q for the marker and %q for the state", header, got, want)
		}
	}
	if writes[true].Get("X-Amz-Security-Token") == "" {
		s.t.Error("the marker was not written under the role")
	}
}

// restrict allows what the narrowest policy under which Terraform works does: the state, its lock and its digest.
// Without the right to list, S3 answers a read of a missing object with 403.
func (s *s3Site) restrict(key string) {
	s.alwaysVia(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		body, _ := io.ReadAll(r.Body) // a caller that has gone gets no answer
		r.Body = io.NopCloser(bytes.NewReader(body))
		object := strings.TrimPrefix(r.URL.Path, "/"+s.bucket+"/")
		allowed := object == key+".tflock" || (object == key && r.Method != http.MethodDelete)
		if isForDynamoDB(r) {
			_, action, _ := strings.Cut(r.Header.Get("X-Amz-Target"), ".")
			isTerraforms := bytes.Contains(body, []byte(`.tfstate"`)) || bytes.Contains(body, []byte(`.tfstate-md5"`))
			allowed = isTerraforms && slices.Contains([]string{"GetItem", "PutItem", "DeleteItem"}, action)
		}
		if !allowed || (object == key+".tflock" && r.Method == http.MethodGet && s.object(object) == "") {
			answerAsAWS(w, r, http.StatusForbidden, "AccessDenied")
			return
		}
		server.ServeHTTP(w, r)
	})
}

func leastRights(s *s3Site) {
	s.prepare(s3Lockings["both"], "")
	s.restrict(s3StateKey)
	s.atGate("a", shortRun("-- "+apply)).KillTree()
	expectAbsent(s.t, s.run("-- "+apply).Expect(0, "did not finish"), "may be left")
	s.expectApplied(s3StateKey)
}

// unlistedWorkspace makes Terraform lock in spite of -lock=false, so a marker would be in its way.
func unlistedWorkspace(s *s3Site) {
	s.prepare(byFile, "")
	key := "env:/blue/" + s3StateKey
	s.restrict(key)
	p := s.atGate("a", "TF_WORKSPACE=blue exec lockd run -- "+apply)
	if s.lockFile(key+".tflock").Lockd.Format != 0 {
		s.t.Error("the lock is not Terraform's own")
	}
	s.OpenGate("a")
	p.Expect(0, "may not list")
	s.expectApplied(key)
	s.sh("TF_WORKSPACE=blue lockd run --strict -- "+plan).Expect(125, "s3:ListBucket")
}

func wrongAccount(s *s3Site) {
	var account atomic.Pointer[string]
	account.Store(new("111122223333"))
	sts := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("Action") != "GetCallerIdentity" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		_, _ = io.WriteString(w, "<GetCallerIdentityResponse><GetCallerIdentityResult><Arn>arn:aws:iam::"+
			*account.Load()+":user/u</Arn></GetCallerIdentityResult></GetCallerIdentityResponse>")
	}))
	s.t.Cleanup(sts.Close)
	block := s.block(byFile, s3StateKey, `allowed_account_ids = ["111122223333"]
		endpoints = { sts = "`+sts.URL+`", iam = "`+sts.URL+`" }`)
	s.configure(strings.Replace(block, "skip_credentials_validation = true", "", 1))
	s.sh(`"$TF" init; lockd run --strict -- ` + plan).Expect(0)

	account.Store(new("444455556666"))
	s.alwaysVia(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
		s.t.Errorf("%s %s was sent from the wrong account", r.Method, r.URL.Path)
	})
	s.run("-- "+plan).Expect(1, "account ID not allowed: 444455556666")
}

// resend passes on a request that was changed on the way, and so needs a new signature.
func (s *s3Site) resend(w http.ResponseWriter, r *http.Request, server http.Handler) {
	r.URL.RawQuery, r.URL.Scheme, r.URL.Host = "", "http", r.Host
	payloadHash := r.Header.Get("X-Amz-Content-Sha256")
	if payloadHash == "" {
		payloadHash = "UNSIGNED-PAYLOAD"
		r.Header.Set("X-Amz-Content-Sha256", payloadHash)
	}
	r.Header.Del("Accept-Encoding")
	credentials := aws.Credentials{AccessKeyID: s.minio.AccessKey, SecretAccessKey: s.minio.SecretKey}
	signer := v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true })
	err := signer.SignHTTP(r.Context(), credentials, r, payloadHash, "s3", "us-east-1", time.Now())
	if err != nil {
		s.t.Error(err)
	}
	server.ServeHTTP(w, r)
}

// unquotedETags imitates Ceph.
func unquotedETags(s *s3Site) {
	s.prepare(byFile, "")
	s.alwaysVia(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if strings.Contains(r.Header.Get("If-Match"), `"`) && isOnLockFile(r) {
			answerAsAWS(w, r, http.StatusPreconditionFailed, "PreconditionFailed")
			return
		}
		server.ServeHTTP(w, r)
	})
	p := s.atGate("a", shortRun("-- "+apply))
	s.awaitRenewals(2)
	p.KillTree()
	s.run("-- "+apply).Expect(0, "replaced the lock")
	s.run("-- " + plan).Expect(0) // its first If-Match that should hold is that of the DELETE
	s.expectApplied(s3StateKey)
}

func noConditionalDelete(s *s3Site) {
	s.prepare(byFile, "")
	s.standIn("true")
	for _, status := range []int{http.StatusNotImplemented, http.StatusBadRequest} {
		env := s.via(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if r.Method == http.MethodDelete && r.Header.Get("If-Match") != "" {
				answerAsAWS(w, r, status, "NotImplemented")
				return
			}
			server.ServeHTTP(w, r)
		})
		s.sh(env + "lockd run --strict -- " + plan).Expect(0)
		s.expectFree(s3StateKey)
	}
}

func ignoredConditions(s *s3Site) {
	s.prepare(byFile, "")
	s.alwaysVia(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if !isOnLockFile(r) && !strings.Contains(r.URL.Path, ".tflock.") {
			server.ServeHTTP(w, r)
			return
		}
		r.Header.Del("If-Match")
		r.Header.Del("If-None-Match")
		s.resend(w, r, server)
	})
	s.run("--strict -- "+plan).Expect(125, "ignores the conditions")
	s.run("-- "+apply).Expect(0, "ignores the conditions")
	s.sh("lockd doctor || true").Expect(0, "ignored")
	if !slices.Equal(s.keys(), []string{s3StateKey}) {
		s.t.Errorf("the bucket holds %q, want only the state", s.keys())
	}
}

func noLocking(s *s3Site) {
	s.prepare(s3Locking{}, "")
	s.run("--strict -- "+apply).Expect(125, "has no lock")
	s.expectObject(s3StateKey, "")
	s.run("-- "+apply).Expect(0, "has no lock")
	s.expectApplied(s3StateKey)
}

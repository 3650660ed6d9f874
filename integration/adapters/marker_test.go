package adapters

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/lease"
)

func TestMarker(t *testing.T) {
	stories(t, map[string]func(*site){
		"only an earlier lease's is replaced":                  foreignMarkers,
		"a DELETE that arrives after the lease has no effect":  lateDelete,
		"S3 is down for a while at the end":                    outage,
		"one that was forced away is reported":                 forcedAway,
		"answers that are lost":                                lostAnswers,
		"a bucket that refuses presigned requests":             noPresigning,
		"Terraform does not start without it":                  refusedWrite,
		"it goes when the hard timeout has killed Terraform":   hardTimeout,
		"it outlasts a wrapper that leaves Terraform running":  orphanedTerraform,
		"shared leases take turns":                             sharedLeases,
		"it is written with the backend's identity and cipher": backendSettings,
	})
}

func isMarkerCall(r *http.Request, method string) bool {
	return r.Method == method && strings.HasSuffix(r.URL.Path, ".tflock")
}

func foreignMarkers(s *site) {
	name := s.onS3("terraform", s.minio.URL, "")
	var dead marker
	dead.ID, dead.Who = "dead", "ghost\x1b[2J"
	dead.Lockd.Format, dead.Lockd.Store, dead.Lockd.Name = 1, rig.Must(s.Client.StoreID(s.t.Context()))(s.t), name
	spell := func(m marker) string { return string(rig.Must(json.Marshal(m))(s.t)) }
	otherStore, otherName, later, newer := dead, dead, dead, dead
	otherStore.Lockd.Store, otherName.Lockd.Name, later.Lockd.Token, newer.Lockd.Format = "another", "s3/alias/key", 1<<52, 2
	for content, why := range map[string]string{
		spell(otherStore): "this lockd did not grant", spell(otherName): "this lockd did not grant", spell(later): "a later lease",
		spell(newer): "a newer lockd", "{not JSON": "not a lock that lockd can read",
	} {
		s.put(markerKey, content)
		for _, flags := range []string{"", "--shared"} {
			if output := s.run(flags+" --wait 0s -- "+plan).Expect(75, why); strings.Contains(output, "\x1b") {
				s.t.Errorf("a lock's text reached the terminal as it was: %q", output)
			}
			s.expectObject(markerKey, content)
		}
	}
	s.put(markerKey, spell(dead))
	s.run("--wait 0s -- "+plan).Expect(0, "replaced the lock")
	s.expectObject(markerKey, "")
}

// lateDelete is the pause that no check can see: after the last look at the lease, and before S3 has the request.
func lateDelete(s *site) {
	caught := make(chan *http.Request, 1)
	var once sync.Once
	var forward http.Handler
	name := s.onS3("terraform", s.proxy(func(w http.ResponseWriter, r *http.Request, minio http.Handler) {
		held := false
		if isMarkerCall(r, http.MethodDelete) {
			once.Do(func() { held, forward = true, minio })
		}
		if !held {
			minio.ServeHTTP(w, r)
			return
		}
		caught <- r.Clone(context.Background())
		<-r.Context().Done()
	}), "")
	first := s.run("--ttl 2s -- " + plan)
	rig.Eventually(s.t, "the DELETE", func() bool { return len(caught) > 0 })
	first.KillTree()
	s.expectEnd(name, lease.EndExpired)
	s.atGate("b", "exec lockd run -- "+apply)
	_, content := s.marker(markerKey)

	answer, late := httptest.NewRecorder(), <-caught
	forward.ServeHTTP(answer, late)
	if !strings.Contains(answer.Body.String(), "expired") {
		s.t.Errorf("S3 answered the late DELETE with %d %s", answer.Code, answer.Body)
	}
	s.expectObject(markerKey, content)
}

func lostAnswers(s *site) {
	var lost atomic.Int32
	s.onS3("terraform", s.proxy(func(w http.ResponseWriter, r *http.Request, minio http.Handler) {
		if isMarkerCall(r, http.MethodPut) || isMarkerCall(r, http.MethodDelete) {
			answer := httptest.NewRecorder()
			minio.ServeHTTP(answer, r)
			if answer.Code < 300 {
				lost.Add(1)
				panic(http.ErrAbortHandler)
			}
			w.WriteHeader(answer.Code)
			_, _ = answer.Body.WriteTo(w) // the caller sees a failure
			return
		}
		minio.ServeHTTP(w, r)
	}), "")
	s.atGate("a", "exec lockd run --ttl 2s -- "+apply).KillTree()
	if output := s.run("-- "+apply).Expect(0, "replaced the lock"); strings.Contains(output, "may be left") || strings.Contains(output, "was removed") {
		s.t.Errorf("the run doubts that its marker went well:\n%s", output)
	}
	if lost.Load() < 3 {
		s.t.Errorf("%d answers were lost, want those to a creation, a replacement and a deletion", lost.Load())
	}
	s.expectApplied(stateKey)
}

func outage(s *site) {
	var refusals atomic.Int32
	s.onS3("terraform", s.proxy(func(w http.ResponseWriter, r *http.Request, minio http.Handler) {
		if isMarkerCall(r, http.MethodGet) && refusals.Add(1) <= 6 { // more than the SDK's attempts
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		minio.ServeHTTP(w, r)
	}), "")
	s.run("-- " + plan).Expect(0)
	s.expectObject(markerKey, "")
}

func forcedAway(s *site) {
	s.onS3("terraform", s.minio.URL, "")
	p := s.atGate("a", "exec lockd run -- "+apply)
	own, _ := s.marker(markerKey)
	s.run(`-- "$TF" force-unlock -force ` + own.ID).Expect(0)
	const theirs = `{"ID": "theirs"}`
	s.put(markerKey, theirs)
	s.write("a.open", "")
	p.Expect(0, "was removed during this run")
	s.expectObject(markerKey, theirs)
}

func noPresigning(s *site) {
	var refused atomic.Bool
	s.onS3("terraform", s.proxy(func(w http.ResponseWriter, r *http.Request, minio http.Handler) {
		if r.URL.Query().Has("X-Amz-Signature") {
			refused.Store(true)
			w.WriteHeader(http.StatusForbidden)
			return
		}
		minio.ServeHTTP(w, r)
	}), "")
	s.run("-- " + plan).Expect(0)
	if s.expectObject(markerKey, ""); !refused.Load() {
		s.t.Error("no presigned request came")
	}
}

func refusedWrite(s *site) {
	name := s.onS3("terraform", s.proxy(func(w http.ResponseWriter, r *http.Request, minio http.Handler) {
		if isMarkerCall(r, http.MethodPut) {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		minio.ServeHTTP(w, r)
	}), "")
	for _, command := range []string{apply, apply + " -lock=false"} {
		if output := s.run("-- "+command).Expect(125, "writing s3://", "403"); strings.Count(output, "\n") != 1 {
			s.t.Errorf("want one line, got:\n%s", output)
		}
	}
	s.expectObject(stateKey, "")
	s.expectEnd(name, lease.EndReleased)
}

// standIn makes $TF a script, for what does not depend on how Terraform behaves.
func (s *site) standIn(script string) {
	s.env = append(s.env, "TF="+s.write("bin/terraform", "#!/bin/sh\n"+script+"\n"))
}

func hardTimeout(s *site) {
	name := s.onS3("terraform", s.proxy(func(w http.ResponseWriter, r *http.Request, minio http.Handler) {
		// By the time that the marker has been read, the daemon too has seen the deadline pass, and refuses to renew.
		for _, h := range s.Status("s3/" + s.bucket + "/" + stateKey).Holders {
			if isMarkerCall(r, http.MethodGet) {
				ctx, cancel := context.WithDeadline(r.Context(), h.Deadline)
				<-ctx.Done()
				cancel()
			}
		}
		minio.ServeHTTP(w, r)
	}), "")
	s.standIn(`trap "" INT; touch started; sleep 600`)
	s.run("--soft-timeout 3s --timeout 4s -- " + apply).Expect(137)
	if !s.has("started") {
		s.t.Error("the command never started")
	}
	s.expectEnd(name, lease.EndTimedOut)
	s.expectObject(markerKey, "")
}

func orphanedTerraform(s *site) {
	name := s.onS3("terraform", s.minio.URL, "")
	s.standIn(`$REAL "$@" & until [ -e a.reached ]; do sleep 0.05; done; exit 1`)
	s.sh("REAL=$(command -v terraform) GATE=$SITE/a exec lockd run -- "+apply).Expect(1, "stopping what it left behind", "Interrupt received")
	s.AwaitFree(name)
	s.expectApplied(stateKey)
}

func sharedLeases(s *site) {
	name := s.onS3("terraform", s.minio.URL, "")
	s.standIn(`touch $GATE.reached; until [ -e $GATE.open ]; do sleep 0.05; done`)
	first := s.atGate("a", "exec lockd run --shared --ttl 2s --who first -- "+plan)
	_, content := s.marker(markerKey)
	second := s.sh("GATE=$SITE/b exec lockd run --shared -- " + plan)
	second.AwaitOutput("one run at a time, even under shared leases, and is held by first")
	if s.expectObject(markerKey, content); len(s.Status(name).Holders) != 2 || s.has("b.reached") {
		s.t.Error("want two leases, and one command at work")
	}
	first.KillTree()
	s.await(second, "b.reached")
	s.write("b.open", "")
	second.Expect(0, "replaced the lock that first left")
	s.expectObject(markerKey, "")
}

func backendSettings(s *site) {
	var mu sync.Mutex
	writes := map[bool]http.Header{} // by whether it was the marker's
	endpoint := s.proxy(func(w http.ResponseWriter, r *http.Request, minio http.Handler) {
		if r.Method == http.MethodPut {
			mu.Lock()
			writes[isMarkerCall(r, http.MethodPut)] = r.Header.Clone()
			mu.Unlock()
		}
		minio.ServeHTTP(w, r)
	})
	s.write("credentials", "[state]\r\naws_access_key_id = "+s.minio.AccessKey+"\r\naws_secret_access_key = "+s.minio.SecretKey+"\r\n")
	// The environment's identity is for the providers, and its endpoint answers nothing.
	nowhere := "http://" + cluster.FreeAddress()
	s.env = append(s.env, "AWS_ACCESS_KEY_ID=providers", "AWS_ENDPOINT_URL="+nowhere, "AWS_ENDPOINT_URL_S3="+nowhere)
	s.onS3("terraform", endpoint, `profile = "state"
    shared_credentials_files = ["credentials"]
    assume_role = { role_arn = "arn:aws:iam::123456789012:role/state", session_name = "test", duration = "20m" }
    encrypt    = true
    kms_key_id = "`+cluster.MinIOKMSKey+`"
    acl        = "private"`)
	s.run("-- " + apply).Expect(0)
	s.expectApplied(stateKey)
	mu.Lock()
	defer mu.Unlock()
	for _, header := range []string{"X-Amz-Server-Side-Encryption", "X-Amz-Server-Side-Encryption-Aws-Kms-Key-Id", "X-Amz-Acl"} {
		if got, want := writes[true].Get(header), writes[false].Get(header); got != want || want == "" {
			s.t.Errorf("%s is %q for the marker and %q for the state", header, got, want)
		}
	}
	if writes[true].Get("X-Amz-Security-Token") == "" {
		s.t.Error("the marker was not written under the role")
	}
}

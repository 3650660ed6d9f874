package backends

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/lease"
)

var releasedBinary = flag.String("released", "", "the path of a lockd that writes format 1 markers")

func TestMarkerInS3(t *testing.T) {
	s3Stories(t, map[string]func(*s3Site){
		"format 1 is judged by its lease":                     formatOneMarkers,
		"an older lockd takes turns with this one":            olderClient,
		"a waiter for a plain run can be ended":               waitingForPlainRun,
		"a late DELETE has no effect":                         func(s *s3Site) { lateDelete(s, true) },
		"nor has it where presigned requests are refused":     func(s *s3Site) { lateDelete(s, false) },
		"S3 is down for a while at the end":                   outageAtTheEnd,
		"answers that are lost":                               lostAnswers,
		"Terraform does not start without it":                 refusedWrite,
		"it goes when the hard timeout has killed Terraform":  hardTimeout,
		"it outlasts a wrapper that leaves Terraform running": orphanedTerraform,
		"shared leases take turns":                            sharedLeases,
		"a kill between the state and its digest":             staleDigest,
		"locks and reap find it in a bucket and in a table":   locksAndReap,
	})
}

func formatOneMarkers(s *s3Site) {
	s.withDaemon()
	s.prepare(byFile, "")
	var dead lockFileContent
	dead.ID, dead.Who = "dead", "ghost\x1b[2J"
	dead.Lockd.Format, dead.Lockd.Name, dead.Lockd.Lease = 1, s.leaseName, "gone"
	dead.Lockd.Store = rig.Must(s.daemon.Client.StoreID(s.t.Context()))(s.t)
	spell := func(lock lockFileContent) string { return string(rig.Must(json.Marshal(lock))(s.t)) }
	otherStore, otherName, later, newer := dead, dead, dead, dead
	otherStore.Lockd.Store, otherName.Lockd.Name = "another", "s3/alias/key"
	later.Lockd.Token, newer.Lockd.Format = 1<<52, 3
	for content, why := range map[string]string{
		spell(otherStore): "this lockd did not grant", spell(otherName): "this lockd did not grant",
		spell(later): "a later lease", spell(newer): "a newer lockd", "{not JSON": "not a lock that lockd can read",
	} {
		s.put(s3LockKey, content)
		for _, flags := range []string{"", "--shared"} {
			expectAbsent(s.t, s.run(flags+" --wait 0s -- "+plan).Expect(75, why), "\x1b")
			s.expectObject(s3LockKey, content)
		}
	}
	s.put(s3LockKey, spell(dead))
	s.sh("unset LOCKD_ADDR; lockd run --no-daemon --wait 0s -- "+plan).Expect(75, "an older lockd wrote it")
	s.run("--wait 0s -- "+plan).Expect(0, "replaced the lock")
	s.expectFree(s3StateKey)
}

func olderClient(s *s3Site) {
	if *releasedBinary == "" {
		s.t.Skip("this test needs -released")
	}
	s.withDaemon()
	s.prepare(byFile, "")
	s.env = append(s.env, "OLD="+*releasedBinary)
	const alone = "unset LOCKD_ADDR; export LOCKD_NO_DAEMON=true; "
	old := s.atGate("a", `exec "$OLD" run --ttl 2s --who old -- `+apply)
	s.sh(alone+"lockd run --wait 4s -- "+plan).Expect(75, "is held by old")
	old.KillTree()
	current := s.atGate("b", shortRun("--who current -- "+apply))
	current.AwaitOutput("replaced the lock that old")
	current.KillTree()
	s.daemon.AwaitFree(s.leaseName)
	s.sh(`"$OLD" run --wait 0s -- `+plan).Expect(75, "a newer lockd wrote it")
	s.run("-- " + plan).Expect(0)
	s.sh(`"$OLD" run -- ` + apply).Expect(0)
	s.expectApplied(s3StateKey)
}

func waitingForPlainRun(s *s3Site) {
	s.withDaemon()
	s.prepare(byFile, "")
	const theirs = `{"ID": "theirs", "Who": "colleague@laptop"}`
	s.put(s3LockKey, theirs)
	s.run("--wait 0s -- "+plan).Expect(75, "colleague@laptop", "lockd did not write it", "force-unlock theirs")
	s.run("--soft-timeout 1s -- "+plan).Expect(75, "soft timeout")
	cancelled := s.run("-- " + plan)
	cancelled.AwaitOutput("waiting")
	s.daemon.Lockd("cancel", s.leaseName).Expect(0)
	cancelled.Expect(75, "cancelled by")
	s.expectObject(s3LockKey, theirs)
}

func isPresigned(r *http.Request) bool { return r.URL.Query().Has("X-Amz-Signature") }

// lateDelete is the pause that no check can see: after the last look at the lock, and before S3 has the request.
// MinIO ignores the request's If-Match.
func lateDelete(s *s3Site, allowPresigned bool) {
	s.prepare(byFile, "")
	sendLate := make(chan func(http.ResponseWriter), 1)
	var caught atomic.Bool
	s.alwaysVia(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		switch {
		case isPresigned(r) && !allowPresigned:
			answerAsAWS(w, r, http.StatusForbidden, "AccessDenied")
		case r.Method == http.MethodDelete && isOnLockFile(r) && !caught.Swap(true):
			late := r.Clone(context.Background())
			sendLate <- func(w http.ResponseWriter) { server.ServeHTTP(w, late) }
			<-r.Context().Done()
		default:
			server.ServeHTTP(w, r)
		}
	})
	first := s.sh(shortRun("-- " + plan))
	rig.Eventually(s.t, "the DELETE", func() bool { return len(sendLate) > 0 })
	first.KillTree()
	second := s.atGate("b", "exec lockd run --who second -- "+apply)

	answer := httptest.NewRecorder()
	(<-sendLate)(answer)
	want := map[bool]string{true: "expired", false: "RequestTimeTooSkewed"}[allowPresigned]
	if !strings.Contains(answer.Body.String(), want) {
		s.t.Errorf("S3 answered the late DELETE with %d %s, want %s", answer.Code, answer.Body, want)
	}
	s.expectLockOf("second")
	s.OpenGate("b")
	second.Expect(0)
	s.expectApplied(s3StateKey)
}

func lostAnswers(s *s3Site) {
	s.prepare(s3Lockings["both"], "")
	var lost atomic.Int32
	s.alwaysVia(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		target := r.Header.Get("X-Amz-Target")
		writesFile := isOnLockFile(r) && r.Method != http.MethodGet
		if !writesFile && !strings.HasSuffix(target, "DeleteItem") {
			server.ServeHTTP(w, r)
			return
		}
		answer := httptest.NewRecorder()
		server.ServeHTTP(answer, r)
		if answer.Code < http.StatusMultipleChoices && (writesFile || lost.Load()%2 == 0) {
			lost.Add(1)
			panic(http.ErrAbortHandler)
		}
		w.WriteHeader(answer.Code)
		_, _ = answer.Body.WriteTo(w) // the caller sees a failure
	})
	s.atGate("a", "exec lockd run --ttl 8s -- "+apply).KillTree()
	expectAbsent(s.t, s.run("-- "+apply).Expect(0, "replaced the lock"), "may be left", "was removed")
	if lost.Load() < 3 {
		s.t.Errorf("%d answers were lost, want those to a creation, a replacement and a deletion", lost.Load())
	}
	s.expectApplied(s3StateKey)
}

func outageAtTheEnd(s *s3Site) {
	s.prepare(byFile, "")
	s.standIn("touch ended")
	var failures atomic.Int32
	s.alwaysVia(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if s.Has("ended") && failures.Add(1) <= 6 { // more than the SDK's attempts
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		server.ServeHTTP(w, r)
	})
	s.run("-- " + plan).Expect(0)
	s.expectFree(s3StateKey)
}

func refusedWrite(s *s3Site) {
	s.withDaemon()
	s.prepare(byFile, "")
	s.alwaysVia(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == http.MethodPut && isOnLockFile(r) {
			answerAsAWS(w, r, http.StatusForbidden, "AccessDenied")
			return
		}
		server.ServeHTTP(w, r)
	})
	output := s.run("-- "+apply).Expect(125, "writing s3://", "403")
	if strings.Count(output, "\n") != 1 || strings.Count(output, "writing") != 1 {
		s.t.Errorf("want one line that says it once, got:\n%s", output)
	}
	s.expectObject(s3StateKey, "")
	s.expectEnd(s.leaseName, lease.EndReleased)
	s.run("-- " + plan + " -lock=false").Expect(0) // as a read-only role does
}

func hardTimeout(s *s3Site) {
	s.withDaemon()
	s.prepare(byFile, "")
	s.standIn(`trap "" INT; touch started; sleep 600`)
	s.run(fmt.Sprintf("--soft-timeout %s --timeout %s -- %s", *shortTTL, *shortTTL+time.Second, apply)).Expect(137)
	if !s.Has("started") {
		s.t.Error("the command never started")
	}
	s.expectEnd(s.leaseName, lease.EndTimedOut)
	s.expectFree(s3StateKey)
}

func orphanedTerraform(s *s3Site) {
	s.prepare(byFile, "")
	s.standIn(`$REAL "$@" & until [ -e a.reached ]; do sleep 0.1; done; exit 1`)
	p := s.towardGate("a", "REAL=$(command -v terraform) exec lockd run -- "+apply)
	p.Expect(1, "stopping what it left behind", "Interrupt received")
	s.expectApplied(s3StateKey)
}

func sharedLeases(s *s3Site) {
	s.withDaemon()
	s.prepare(byFile, "")
	s.standIn(`touch $GATE.reached; until [ -e $GATE.open ]; do sleep 0.1; done`)
	first := s.atGate("a", shortRun("--shared --who first -- "+plan))
	second := s.towardGate("b", "exec lockd run --shared -- "+plan)
	second.AwaitOutput("is held by first")
	if len(s.daemon.Status(s.leaseName).Holders) != 2 || s.Has("b.reached") {
		s.t.Error("want two leases, and one command at work")
	}
	first.KillTree()
	s.OpenGate("b")
	second.Expect(0, "replaced the lock that first")
	s.expectFree(s3StateKey)
}

func staleDigest(s *s3Site) {
	s.prepare(byItem, "")
	s.run("-- " + apply).Expect(0)
	var written atomic.Bool
	env := s.via(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if !isStateWrite(r) {
			server.ServeHTTP(w, r)
			return
		}
		server.ServeHTTP(httptest.NewRecorder(), r)
		written.Store(true)
		<-r.Context().Done()
	})
	p := s.sh(env + "exec lockd run -- " + apply)
	rig.Eventually(s.t, "the state to be written", written.Load)
	rig.Kill(s.t, p.Find(s.tool))
	p.AwaitGone()

	s.sh("lockd doctor || true").Expect(0, "mend the digest")
	// This stands in for the AWS CLI, and makes the call that it would.
	s.Write("bin/aws", `#!/bin/sh
		[ "$1 $2 $3 $5" = "dynamodb put-item --table-name --item" ] || exit 1
		printf '{"TableName": "%s", "Item": %s}' "$4" "$6"`)
	warned := s.run("-- " + plan)
	warned.AwaitOutput("mend the digest: ")
	_, advice, _ := strings.Cut(warned.Output(), "mend the digest: ")
	advice, _, _ = strings.Cut(advice, "\n")
	s.putItem(s.sh("bin/" + advice).Expect(0))
	warned.Expect(0) // Terraform reads the digest again for ten seconds
	expectAbsent(s.t, s.run("-- "+apply).Expect(0), "digest")
}

func (s *s3Site) putItem(request string) {
	s.t.Helper()
	call := rig.Must(http.NewRequest(http.MethodPost, s.dynamoDB.URL, strings.NewReader(request)))(s.t)
	call.Header.Set("Content-Type", "application/x-amz-json-1.0")
	call.Header.Set("X-Amz-Target", "DynamoDB_20120810.PutItem")
	call.Header.Set("X-Amz-Date", time.Now().UTC().Format("20060102T150405Z"))
	call.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential=any, SignedHeaders=host, Signature=any")
	response, err := http.DefaultClient.Do(call)
	if err != nil {
		s.t.Fatal(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		s.t.Fatalf("DynamoDB answered %s with %s", request, response.Status)
	}
}

func locksAndReap(s *s3Site) {
	s.prepare(s3Lockings["both"], "encrypt = true")
	s.alwaysVia(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.Method == http.MethodPut && r.Header.Get("X-Amz-Server-Side-Encryption") == "" { // a common policy
			answerAsAWS(w, r, http.StatusForbidden, "AccessDenied")
			return
		}
		server.ServeHTTP(w, r)
	})
	s.run("-- " + apply).Expect(0)
	p := s.atGate("a", shortRun("-- "+apply))
	places := []string{"s3://" + s.bucket + "/net/", "dynamodb://" + s.table}
	verdict := func(place string) string {
		var listing struct {
			Locks []struct{ Name, Verdict string }
		}
		output := rig.Must(s.command("lockd locks --json " + place).Output())(s.t)
		err := json.Unmarshal(output, &listing)
		if err != nil || len(listing.Locks) != 1 || listing.Locks[0].Name != s.leaseName {
			s.t.Fatalf("%s lists %s, want the lock of %s", place, output, s.leaseName)
		}
		return listing.Locks[0].Verdict
	}
	for _, place := range places {
		s.sh("lockd reap " + place).Expect(0)
		if verdict(place) != "alive" {
			s.t.Errorf("%s does not show a live run as alive", place)
		}
	}
	p.KillTree()
	for _, place := range places {
		rig.Eventually(s.t, "the lock to go stale", func() bool { return verdict(place) == "dead" })
		s.sh("lockd reap " + place).Expect(0)
	}
	s.expectFree(s3StateKey)
	s.run("-- "+apply).Expect(0, "did not finish")
	if len(s.keys()) != 1 || s.attribute(s3StateKey+"-lockd-note", "LockdNote") != "" {
		s.t.Errorf("a note is left after a clean apply, in the table or among %q", s.keys())
	}
}

package integration

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/lease"
)

func TestOnlyALockThatCannotBeWatchedNeedsForceUnlock(t *testing.T) {
	onEmbedded(t, func(s scene) {
		c, proxied := s.checkout("first"), rig.NewLink(s, s.daemon.Addr).Addr+"/tf/"+name
		live := c.startSlow(c.plain(apply...))
		c.start(c.plain("force-unlock", "-force", s.daemon.AwaitHolder(name).ID)).Expect(1, "409")
		c.finish()
		live.Expect(0)

		c.startSlow(c.plainAt(proxied, apply...)).KillTree()
		orphan := s.daemon.AwaitHolder(name)
		c.start(c.plain("plan")).
			Expect(1, "ID: "+orphan.ID, "lockd cannot tell whether it is alive", "the lock frees itself in 6h")
		waiter := c.start(c.plainAt(s.daemon.Addr+"/tf/"+name+"?wait=5m", "plan"))
		s.daemon.AwaitWaiters(name, 1)
		c.start(c.plain("force-unlock", "-force", orphan.ID)).Expect(0)
		waiter.Expect(0)
		history := s.daemon.History(name)
		if history[1].End != lease.EndRevoked || history[1].Witness != lease.WitnessNone {
			s.Errorf("the history is %+v", history)
		}
	})
}

func TestMistypedAddressIsNeverAnEmptyState(t *testing.T) {
	onEmbedded(t, func(s scene) {
		c := s.checkout("first")
		c.start(c.plain(apply...)).Expect(0)
		for _, path := range []string{"/", "/" + name, "/tf/" + name + "/", "/v1/locks/" + name} {
			output := c.start(c.plainAt(s.daemon.Addr+path, "plan", "-lock=false")).Expect(1)
			if strings.Contains(output, "to add") {
				s.Errorf("at %s it plans to create everything", path)
			}
		}
	})
}

func TestTerraformThatDiesInsideARunDoesNotLockOutTheNext(t *testing.T) {
	onEmbedded(t, func(s scene) {
		c := s.checkout("retried")
		// Through a proxy the daemon cannot see the death, and lockd run has to.
		for _, addr := range []string{s.daemon.Addr, rig.NewLink(s, s.daemon.Addr).Addr} {
			run := c.startSlow(c.script(`$TF apply -auto-approve & until [ -e started ]; do sleep 0.1; done
				$TF plan || echo "refused"; until [ -e kill ]; do sleep 0.1; done; rm kill; kill -9 $!; rm gate
				lockd run "$LOCKD_LEASE_NAME" -- $TF apply -auto-approve -lock-timeout=1m`), "LOCKD_ADDR="+addr)
			run.AwaitOutput("refused")
			c.write("kill", "")
			run.Expect(0, "another Terraform inside this same run has the lock", "Apply complete")
			s.wantEnd(lease.EndReleased, "apply")
		}
		history := s.daemon.History(name)
		if len(history) != 2 {
			s.Errorf("two runs took %d leases", len(history))
		}
	})
}

func TestTerraformKilledUnderLockdRunFreesTheLeaseAtOnce(t *testing.T) {
	onEmbedded(t, func(s scene) {
		c := s.checkout("killed")
		run := c.startSlow(c.wrapped(apply...))
		err := run.Find(s.tool).Signal(syscall.SIGKILL)
		if err != nil {
			s.Fatal(err)
		}
		run.Expect(137)
		s.wantEnd(lease.EndCrashed, "apply")
		rig.Eventually(s, "the provisioner to be gone", func() bool { return len(run.Tree()) == 0 })
	})
}

func TestRunLooksBeforeItPointsTerraformAnywhere(t *testing.T) {
	onEmbedded(t, func(s scene) {
		var credentials atomic.Int32
		elsewhere := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Authorization") != "" {
				credentials.Add(1)
			}
			w.WriteHeader(http.StatusNotFound)
		}))
		defer elsewhere.Close()
		respelt := strings.Replace(s.daemon.Addr, "127.0.0.1", "localhost", 1) + "/tf/"
		stranger := rig.StartDaemon(s, rig.DaemonOptions{}).Addr + "/tf/"
		block := func(key, value string) string {
			return fmt.Sprintf("\ufeffterraform {\r\n\tbackend \"http\" {\r\n\t\t%s = %q\r\n\t}\r\n}\r\n", key, value)
		}
		for _, story := range []struct {
			backend, env string
			code         int
			says         string
		}{
			{emptyBackend, "", 0,
				"has no state yet, so Terraform starts from nothing; if that is a surprise, check the name 4 set"},
			{emptyBackend, "TF_HTTP_ADDRESS=" + respelt + name, 0, "4 set"},
			{block("address", respelt+name), "TF_HTTP_ADDRESS=" + elsewhere.URL, 0, "4 set"},
			{emptyBackend, "TF_HTTP_ADDRESS=" + elsewhere.URL + "/tf/" + name, 0,
				"TF_HTTP_ADDRESS points at another server"},
			{block("address", stranger+name), "", 0, "does not store or fence its state 0 set"},
			{block("address", "${var.url}"), "", 0, "is an expression"},
			{"terraform { backend \"http\" {", "", 0, "cannot be read (backend.tf:1"},
			{"terraform {\n backend \"s3\" {}\n}", "TF_HTTP_PASSWORD=hunter2", 0, "1 set"},
			{block("address", respelt+"other"), "", 125, "address at backend.tf:3 names the lock other on this lockd"},
			{emptyBackend, "TF_HTTP_LOCK_ADDRESS=" + respelt + "other", 125, "use `lockd run other`"},
			{block("password", "hunter2"), "", 125, "password at backend.tf:3 is set"},
			{emptyBackend, "TF_HTTP_PASSWORD=hunter2", 125, "TF_HTTP_PASSWORD is set"},
		} {
			c := s.bareCheckout("x", story.backend)
			count := c.script(`echo $(env | grep -cE '^TF_HTTP_.*(ADDRESS|PASSWORD)=') set`)
			run := c.start(count, cmp.Or(story.env, "UNUSED="))
			if strings.Contains(run.Expect(story.code, story.says), "hunter2") {
				s.Error("a password was printed")
			}
		}

		c := s.bareCheckout("x", emptyBackend)
		c.start(c.wrapped("init", "-backend-config=address="+elsewhere.URL+"/state")).
			Expect(0, "-backend-config=address points at another server")
		c.start(c.wrapped("plan")).
			Expect(0, "address as initialised in .terraform/terraform.tfstate points at another server")
		n := credentials.Load()
		if n > 0 {
			s.Errorf("another server was sent a credential %d times", n)
		}
	})
}

func TestRunOutlivesOneOfItsDaemons(t *testing.T) {
	t.Parallel()
	s := newScene(t, "terraform", cluster.Start(t, cluster.Etcd, cluster.Options{}).Spec("lockd"), time.Minute)
	doomed, c := rig.StartDaemon(t, rig.DaemonOptions{Store: s.store}), s.checkout("survivor")
	run := c.startSlow(c.wrapped(apply...), "LOCKD_ADDR="+doomed.Addr+","+s.daemon.Addr)
	doomed.KillTree()
	c.finish()
	run.Expect(0)
	s.wantEnd(lease.EndReleased, "apply")
	s.wantStateBy("survivor")
}

func TestStateMovesInAndOut(t *testing.T) {
	onEmbedded(t, func(s scene) {
		c := s.bareCheckout("migrant", "")
		c.start(c.plain(apply...)).Expect(0)
		c.write("backend.tf", emptyBackend)
		c.start(c.wrapped("init", "-migrate-state", "-force-copy")).Expect(0)
		s.wantStateBy("migrant")
		c.write("backend.tf", "terraform {\n  backend \"local\" { path = \"out.tfstate\" }\n}\n")
		c.start(c.wrapped("init", "-migrate-state", "-force-copy")).Expect(0)
		c.start(s.daemon.Command(s.tool, "state", "list", "-state=out.tfstate")).Expect(0, "terraform_data.thing")
	})
}

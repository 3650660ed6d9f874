package morning_test

import (
	"strings"
	"testing"

	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/client"
	"github.com/lockd/lockd/pkg/lease"
)

func (s scene) acquire(name, operation string) *client.Lease {
	s.Helper()
	request := client.Request{Operation: operation, Who: "ci@runner", URL: "https://ci.example/jobs/7"}
	l := rig.Must(s.Client.Acquire(s.Context(), name, request))(s.T)
	s.Cleanup(l.Detach)
	return l
}

// finish is a whole run.
func (s scene) finish(name, operation string, outcome lease.Outcome) {
	s.Helper()
	err := s.acquire(name, operation).Finish(s.Context(), outcome)
	if err != nil {
		s.Fatal(err)
	}
}

func TestHistoryAndLogSayWhoCancelledAndWhoRevoked(t *testing.T) {
	s := start(t, rig.DaemonOptions{})
	s.acquire("net", "apply")
	s.Lockd("cancel", "net", "--who", "on-call", "--reason", "wrong-branch").Expect(0)
	s.AwaitOutput("wrong-branch")
	s.Lockd("release", "--force", "net", "--who", "the-admin").Expect(0)
	s.AwaitOutput("by the-admin")
	s.Lockd("history", "net").Expect(0, "cancelled by on-call: wrong-branch", "by the-admin")
	s.Lockd("release", "--help").Expect(0, "only where lockd stores the state")
}

func TestNextHolderIsToldWhatWentWrong(t *testing.T) {
	s := start(t, rig.DaemonOptions{})
	s.finish("net", "make", lease.Outcome{End: lease.EndCrashed, Operation: "apply", Detail: "it left errored.tfstate"})
	s.Lockd("status", "net").Expect(0, "the last apply on net did not finish", "it left errored.tfstate")
	s.finish("net", "make", lease.Outcome{ExitCode: 1, Applied: new(true)})
	previous := s.Status("net").Previous
	if previous != nil {
		t.Errorf("a clean apply left the warning %+v", previous)
	}
}

func TestRunThatLostOnlyTheDaemonCorrectsItsExpiry(t *testing.T) {
	s := start(t, rig.DaemonOptions{})
	secret := "Lease-Secret: " + lease.NewSecret()
	s.call(200, "POST /v1/locks/s3/bucket/net", `{"ttl":"1s","operation":"apply"}`, secret)
	s.AwaitFree("s3/bucket/net")
	_, header := s.call(204, "DELETE /v1/locks/s3/bucket/net", `{"kept_lock":true}`, secret)
	if header.Get("Lease-End") != "released" || s.Status("s3/bucket/net").Previous != nil {
		t.Errorf("it ended as %s, and left %+v", header.Get("Lease-End"), s.Status("s3/bucket/net").Previous)
	}
}

func TestStatusDoesNotCallABackendsStateFree(t *testing.T) {
	s := start(t, rig.DaemonOptions{})
	for _, kind := range []string{"s3", "gcs", "azurerm", "kubernetes", "http", "pulumi"} {
		output := s.Lockd("status", kind+"/place/key").Expect(0, "cannot see the backend's own lock", "lockd locks")
		if strings.Contains(output, "free") {
			t.Errorf("status says %q", output)
		}
	}
	s.Lockd("status", "prod/s3/key").Expect(0, "is free")
}

func TestPolicySaysWhenNothingMatched(t *testing.T) {
	s := start(t, rig.DaemonOptions{Config: `policies: [{match: "prod/**", ttl: 5m}]`})
	s.Lockd("policy", "s3/acme/prod/net.tfstate").Expect(0, "no pattern", `"s3/acme/prod/**"`)
	output := s.Lockd("policy", "prod/net").Expect(0)
	if strings.Contains(output, "no pattern") {
		t.Errorf("policy says %q", output)
	}
}

func TestNamesWithStateOrHistoryComplete(t *testing.T) {
	s := start(t, rig.DaemonOptions{})
	s.acquire("prod/held", "apply")
	s.finish("prod/past", "apply", lease.Outcome{})
	s.finish("dev/past", "apply", lease.Outcome{})
	s.call(200, "POST /tf/prod/stored", `{"version":4}`)
	// A completion gives up after a moment, which a busy machine can take.
	rig.Eventually(t, "the names", func() bool {
		output := s.Lockd("__complete", "history", "prod/").Expect(0)
		return strings.HasPrefix(output, "prod/held\nprod/past\nprod/stored\n:")
	})
}

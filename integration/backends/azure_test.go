package backends

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-azure-sdk/sdk/auth"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/cell/celltest"
	"github.com/lockd/lockd/internal/driver/azurerm"
)

// azureTTL is the shortest lease that Azure gives.
const azureTTL = 15 * time.Second

func azurePlace(t testing.TB, server *cluster.Azurite, front *cluster.AzureCloud) cloudPlace {
	container := server.NewContainer(t)
	return cloudPlace{
		where: "azurerm://" + server.Account + "/" + container,
		state: func(stack, workspace string) backendState {
			key := "team/" + stack + ".tfstate"
			blob := container + "/" + strings.TrimSuffix(key+"env:"+workspace, "env:default")
			properties := func() http.Header { return server.Call(t, http.MethodHead, server.URL(blob)).Header }
			return backendState{
				block: fmt.Sprintf("backend \"azurerm\" {\nstorage_account_name = %q\ncontainer_name = %q\nkey = %q\n"+
					"resource_group_name = %q\n}", server.Account, container, key, cluster.AzureResourceGroup),
				env:  append(front.Env(), "ARM_ACCESS_KEY="+server.Key),
				name: "azurerm/" + server.Account + "/" + blob,
				lock: func() string {
					p := properties()
					if p.Get("X-Ms-Lease-Status") != "locked" {
						return ""
					}
					return fmt.Sprint(p.Get("X-Ms-Lease-Duration"), p.Get("X-Ms-Meta-Terraformlockid"),
						front.Renewals())
				},
				freesItself: func() bool { return properties().Get("X-Ms-Lease-Duration") == "fixed" },
				content: func() string {
					answer := server.Call(t, http.MethodGet, server.URL(blob))
					if answer.Status == http.StatusNotFound {
						return ""
					}
					return answer.Body
				},
			}
		},
		removeState: func(stack string) {
			server.Call(t, http.MethodDelete, server.URL(container+"/team/"+stack+".tfstate"))
		},
	}
}

func azureCloud(server *cluster.Azurite) cloud {
	return newCloud(backend{ttl: azureTTL}, func(t testing.TB) cloudPlace {
		return azurePlace(t, server, server.StartCloud(t))
	})
}

func TestAzure(t *testing.T) {
	t.Parallel()
	server := cluster.StartAzurite(t)
	azureCloud(server).test(t)
	t.Run("cell", func(t *testing.T) {
		t.Parallel()
		key := rig.Must(auth.NewSharedKeyAuthorizer(server.Account, server.Key, auth.SharedKey))(t)
		celltest.Run(t, func(t *testing.T) cell.Cell {
			connection := azurerm.Connection{URL: server.URL(server.NewContainer(t)), Authorizer: key}
			connect := func(context.Context) (azurerm.Connection, error) { return connection, nil }
			return azurerm.NewContainer("account/container", connect).Cell("pulumi/state", "a b/lock", "a b/note")
		})
	})
	for name, test := range map[string]func(azureSite){
		"plain Terraform gets in after a lost machine": azureSite.testPlainFollowsLostMachine,
		"an outage costs no run":                       azureSite.testOutage,
		"a run that was cut off stays out":             azureSite.testCutOffRunStaysOut,
		"a neighbour's lease stays endless":            azureSite.testNeighbourWinsTheRace,
		"runs that start together take turns":          azureSite.testRunsTakeTurns,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newAzureSite(t, server, "terraform"))
		})
	}
	for _, tool := range []string{"terraform", "tofu"} {
		t.Run("credentials/"+tool, func(t *testing.T) {
			t.Parallel()
			testAzureSignIns(t, newAzureSite(t, server, tool))
		})
	}
}

type azureSite struct {
	*site
	front *cluster.AzureCloud
	state backendState
}

func newAzureSite(t *testing.T, server *cluster.Azurite, tool string) azureSite {
	s := azureSite{site: newSite(t).using(tool), front: server.StartCloud(t)}
	s.state = azurePlace(t, server, s.front).state("app", "default")
	s.initialise(s.state)
	return s
}

// startApply returns a run at the gate "run", whose lease is finite.
func (s azureSite) startApply() *rig.Process {
	p := s.atGate("run", "exec lockd run --ttl 5s -- "+apply)
	awaitGuarded(s.site, s.state)
	return p
}

func (s azureSite) awaitExpiry() {
	rig.Eventually(s.t, "the lease to expire", func() bool { return s.state.lock() == "" })
}

func (s azureSite) testPlainFollowsLostMachine() {
	p := s.startApply()
	p.AwaitOutput("this lock's TTL is 15s")
	p.KillTree()
	s.awaitExpiry()
	s.sh(plan).Expect(0)
	s.run("--wait 30s -- "+plan).Expect(0, "did not finish")
}

// Azure refuses a write under an expired lease, so the tool must wait until that is revived.
func (s azureSite) testOutage() {
	p := s.startApply()
	s.front.CutOff("lockd")
	s.awaitExpiry()
	s.OpenGate("run")
	p.AwaitOutput("paused")
	s.front.Reconnect()
	p.Expect(0, "1 added")
	expectUnlocked(s.site, s.state)
}

func (s azureSite) testCutOffRunStaysOut() {
	p := s.startApply()
	s.front.CutOff("lockd")
	s.awaitExpiry()
	s.sh(apply).Expect(0)
	theirs := s.state.content()
	s.OpenGate("run")
	s.front.Reconnect()
	p.Expect(123)
	if s.state.content() != theirs {
		s.t.Error("the run that lost its lease wrote over its successor's state")
	}
	if !s.Has("errored.tfstate") {
		s.t.Error("the run that lost its lease left no record of its work")
	}
}

// The plain run has lockd's user and machine, and locks within the life of lockd's child.
func (s azureSite) testNeighbourWinsTheRace() {
	s.Write("slow/terraform", `#!/bin/sh
touch started; until [ -e plain.reached ]; do sleep 0.1; done; exec "$TF" "$@" -lock-timeout=5m`)
	p := s.run("-- slow/terraform plan")
	s.AwaitFile(p, "started")
	plain := s.atGate("plain", apply)
	theirs := s.state.lock()
	p.AwaitOutput("cannot be sure")
	rig.Kill(s.t, p.Find("terraform"))
	p.ExitCode()
	if s.state.lock() != theirs || s.state.freesItself() {
		s.t.Errorf("the plain run's lease has changed from %s to %s", theirs, s.state.lock())
	}
	s.OpenGate("plain")
	plain.Expect(0)
}

// Terraform locks a while after it starts, and fails if another has got in meanwhile.
func (s azureSite) testRunsTakeTurns() {
	var runs []*rig.Process
	for range 3 {
		runs = append(runs, s.run("-- "+apply))
	}
	for _, p := range runs {
		output := p.Expect(0, "Apply complete")
		if strings.Contains(output, "did not finish") {
			s.t.Errorf("a run took the one before it for dead: %s", output)
		}
	}
}

func testAzureSignIns(t *testing.T, s azureSite) {
	s.Write("secret", "secret\n")
	s.Write("assertion", "assertion")
	s.Write("cli/az", `#!/bin/sh
case "$1 $2" in
version*) echo '{"azure-cli": "2.70.0"}' ;;
"account get-access-token") echo '{"accessToken": "person", "tokenType": "Bearer",
	"expiresOn": "2100-01-01 00:00:00.000000", "expires_on": 4102444800}' ;;
*) echo '{"id": "`+cluster.AzureSubscription+`", "tenantId": "`+cluster.AzureTenant+`", "user": {"type": "user"}}' ;;
esac`)
	machine := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"access_token": "machine", "token_type": "Bearer", "expires_in": "3600"}`)
	}))
	t.Cleanup(machine.Close)
	const (
		noKey    = "ARM_ACCESS_KEY= "
		client   = noKey + "ARM_TENANT_ID=" + cluster.AzureTenant + " ARM_CLIENT_ID=app "
		entra    = client + "ARM_USE_AZUREAD=true "
		pipeline = "https://" + cluster.AzureLogin + "/pipeline"
		github   = "ARM_USE_OIDC=true ACTIONS_ID_TOKEN_REQUEST_TOKEN=job ACTIONS_ID_TOKEN_REQUEST_URL=" + pipeline
	)
	testSignIns(t, s.site, s.front.Accept, []signIn{
		{name: "the key beats a SAS", accepted: "nothing", env: "ARM_SAS_TOKEN=sig=wrong"},
		{name: "a SAS beats Entra ID", accepted: "signed",
			env: entra + "ARM_SAS_TOKEN=sig=signed ARM_CLIENT_SECRET=no"},
		{name: "the endpoint looked up", only: "terraform", accepted: "app/secret", env: entra +
			"ARM_CLIENT_SECRET=secret ARM_USE_DNS_ZONE_ENDPOINT=true ARM_SUBSCRIPTION_ID=" + cluster.AzureSubscription},
		{name: "a secret beats federation", accepted: "app/secret", env: entra + "ARM_CLIENT_SECRET=secret " + github},
		{name: "a secret in a file", only: "terraform", accepted: "app/secret",
			env: entra + "ARM_CLIENT_SECRET_FILE_PATH=secret"},
		{name: "a given assertion beats the job's", accepted: "app/assertion",
			env: entra + "ARM_OIDC_TOKEN_FILE_PATH=assertion " + github},
		{name: "GitHub's assertion, and the key looked up", accepted: "app/job",
			env: client + github + " ARM_SUBSCRIPTION_ID=" + cluster.AzureSubscription},
		{name: "Azure Pipelines", only: "terraform", accepted: "app/job-link",
			env: entra + "ARM_USE_OIDC=true SYSTEM_ACCESSTOKEN=job ARM_ADO_PIPELINE_SERVICE_CONNECTION_ID=-link " +
				"SYSTEM_OIDCREQUESTURI=" + pipeline},
		{name: "a workload's identity", accepted: "pod/assertion",
			env: noKey + "ARM_USE_AZUREAD=true ARM_USE_AKS_WORKLOAD_IDENTITY=true AZURE_CLIENT_ID=pod " +
				"AZURE_FEDERATED_TOKEN_FILE=assertion AZURE_TENANT_ID=" + cluster.AzureTenant},
		{name: "the machine's identity beats az", only: "terraform", accepted: "machine",
			env: noKey + "ARM_USE_AZUREAD=true ARM_USE_CLI=true PATH=$SITE/cli:$PATH ARM_USE_MSI=true " +
				"ARM_MSI_ENDPOINT=" + machine.URL},
		{name: "az, and the key looked up in its subscription", accepted: "person",
			env: noKey + "ARM_USE_CLI=true PATH=$SITE/cli:$PATH"},
	})

	wrongKey := base64.StdEncoding.EncodeToString([]byte(rand.Text()))
	for _, secret := range []string{"ARM_ACCESS_KEY=" + wrongKey, noKey + "ARM_SAS_TOKEN=sig=" + wrongKey} {
		output := s.sh(secret+" lockd run --strict -- "+plan).Expect(125, "403")
		if strings.Contains(output, wrongKey) {
			t.Errorf("the refusal shows the secret: %s", output)
		}
	}
}

func BenchmarkRecoveryAzure(b *testing.B) {
	measureRecovery(b, azureCloud(cluster.StartAzurite(b)).backend)
}

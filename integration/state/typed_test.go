package state_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/internal/auth"
	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/backend/embedded"
	"github.com/lockd/lockd/pkg/lease"
)

// inShell runs a script that finds the daemon, with further variables.
func inShell(t *testing.T, d *rig.Daemon, script string, env ...string) *rig.Process {
	cmd := d.Command("sh", "-ec", script)
	cmd.Env = append(cmd.Env, env...)
	return rig.Start(t, cmd)
}

func TestValuesAreTakenAsPeopleTypeThem(t *testing.T) {
	t.Parallel()
	d := rig.StartDaemon(t, rig.DaemonOptions{Config: "policies:\n- {match: '**', timeout: 1d, share_plans: yes}\n"})
	bare := "LOCKD_ADDR=" + strings.Replace(d.Addr, "http://127.0.0.1", "localhost", 1) + ","
	inShell(t, d, `lockd hold a --for '1h 30m' --reason r`, bare, "LOCKD_JSON=yes").Expect(0, `"ttl": "1h30m0s"`)
	inShell(t, d, `lockd policy a`).Expect(0, "24h")
	request := rig.Must(http.NewRequest(http.MethodPost, d.Addr+"/v1/locks/b", strings.NewReader(`{"ttl":"5 min"}`)))(t)
	var grant lease.Grant
	rig.Must(0, json.Unmarshal([]byte(rig.Do(t, request).Body), &grant))(t)
	if grant.TTL.String() != "5m0s" {
		t.Errorf("the API granted %+v", grant)
	}
}

func TestEnvLeavesOutWhatSurroundsAToken(t *testing.T) {
	t.Parallel()
	token, hash := auth.NewToken()
	d := rig.StartDaemon(t, rig.DaemonOptions{Config: "access: [{name: ci, read: ['**'], token_sha256: " + hash + "}]"})
	for _, saved := range []string{token, token + "\n", "\ufeff" + token + "\r\n"} {
		const script = `lockd env a >lines; ! grep lockd_ lines || exit 1; . ./lines; echo "[$TF_HTTP_PASSWORD]"`
		inShell(t, d, script, "LOCKD_TOKEN="+saved).Expect(0, "["+token+"]")
	}
	request := rig.Must(http.NewRequest(http.MethodGet, d.Addr+"/v1/locks", nil))(t)
	request.SetBasicAuth("lockd", token+"\n")
	answer := rig.Do(t, request)
	if answer.Status != http.StatusOK {
		t.Errorf("a password with a final newline gave %d", answer.Status)
	}
}

func TestNameWithASpaceIsRefusedUnlessItIsStored(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	store := rig.Must(embedded.Open(dir))(t)
	record := backend.Put{Key: "idle/prod/old ", Value: []byte(`{"revision":1,"has_state":true}`)}
	rig.Must(store.Commit(t.Context(), backend.Txn{Puts: []backend.Put{record}}))(t)
	rig.Must(0, store.Close())(t)

	d := rig.StartDaemon(t, rig.DaemonOptions{Store: dir})
	d.Lockd("hold", "prod/db", "--for", "1h", "--reason", "r").Expect(0)
	for _, name := range []string{"prod/db ", "prod /db", "prod/\u00a0db"} {
		d.Lockd("run", name, "--", "true").Expect(125, "a space at the start or end of a segment")
	}
	for _, name := range []string{"prod/old ", "prod/two words"} {
		d.Lockd("run", name, "--", "true").Expect(0)
	}
}

func TestPurgeCommand(t *testing.T) {
	t.Parallel()
	d := rig.StartDaemon(t, rig.DaemonOptions{})
	for n := range 4 {
		inShell(t, d, fmt.Sprintf("echo %d | lockd state put a -", n)).Expect(0)
	}
	inShell(t, d, "lockd state purge a --keep 2", "LOCKD_ALL=true", "LOCKD_VERSION=3").Expect(0, "removed 1 version")
	d.Lockd("state", "purge", "a", "--version", "4").Expect(1, "is the current state")
	d.Lockd("state", "purge", "a", "--version", "0").Expect(1, "versions start at 1")
	d.Lockd("state", "purge", "typo").Expect(1, "has never had one")
	d.Lockd("hold", "a", "--for", "1h", "--reason", "r").Expect(0)
	d.Lockd("state", "purge", "a", "--all").Expect(1, "held")
	d.Lockd("state", "purge", "a").Expect(0, "removed 2 versions")
	d.Lockd("state", "get", "a").Expect(0, "3")
	d.Lockd("release", "a").Expect(0)
	d.Lockd("state", "purge", "a", "--all").Expect(0)
	d.Lockd("state", "list").Expect(0, "there are no states")
	d.Lockd("check").Expect(0)
}

package backends

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/lockd/lockd/integration/internal/programs"
	"github.com/lockd/lockd/integration/internal/rig"
)

// cloudPlace is a bucket, namespace or container with room for several states.
type cloudPlace struct {
	// where is its name to `lockd locks`.
	where string
	// state returns one workspace of one stack.
	state func(stack, workspace string) backendState
	// removeState deletes a stack's default workspace behind Terraform's back.
	removeState func(stack string)
}

// cloud is what GCS, Kubernetes and Azure have in common.
type cloud struct {
	backend
	newPlace func(t testing.TB) cloudPlace
}

func newCloud(b backend, newPlace func(t testing.TB) cloudPlace) cloud {
	b.newState = func(t testing.TB) backendState { return newPlace(t).state("app", "default") }
	return cloud{b, newPlace}
}

func (c cloud) test(t *testing.T) {
	t.Run("story", func(t *testing.T) {
		t.Parallel()
		testPromises(t, c.backend)
	})
	for _, tool := range []string{"terraform", "tofu"} {
		t.Run("daily use/"+tool, func(t *testing.T) {
			t.Parallel()
			c.testDailyUse(t, tool)
		})
	}
	t.Run("a killed tool's own lock", func(t *testing.T) {
		t.Parallel()
		c.testKilledConsole(t)
	})
	t.Run("terragrunt", func(t *testing.T) {
		t.Parallel()
		c.testTerragrunt(t)
	})
	t.Run("locks and reap", func(t *testing.T) {
		t.Parallel()
		c.testReap(t)
	})
}

// awaitGuarded waits until the state's lock is one that frees itself, and that lockd knows the holder of.
func awaitGuarded(s *site, state backendState) {
	s.t.Helper()
	if state.freesItself != nil {
		rig.Eventually(s.t, "a lock that frees itself", state.freesItself)
	} else if !strings.Contains(state.lock(), "lockd run holds") {
		s.t.Fatalf("the lock is %q, want lockd's", state.lock())
	}
}

func expectUnlocked(s *site, states ...backendState) {
	s.t.Helper()
	for _, state := range states {
		lock := state.lock()
		if lock != "" {
			s.t.Errorf("%s is still locked: %s", state.name, lock)
		}
	}
}

// testDailyUse runs under --strict, where a pass-through would be an error.
func (c cloud) testDailyUse(t *testing.T, tool string) {
	s, place := newSite(t).using(tool), c.newPlace(t)
	usual, blue := place.state("app", "default"), place.state("app", "blue")
	s.initialise(usual)

	place.removeState("app")
	s.run("--strict -- "+apply).Expect(0, "1 added")

	s.run(`--strict -- "$TF" workspace new blue`).Expect(0)
	s.run(`--strict -- `+plan+` -out saved`).Expect(0, "1 to add")
	// A script finds the tool on PATH, and so meets the shim.
	p := s.atGate("saved", fmt.Sprintf(`exec lockd run --strict -- sh -c 'cd . && %s apply saved'`, tool))
	awaitGuarded(s, blue)
	expectUnlocked(s, usual)
	s.sh("lockd doctor").Expect(0, blue.name, "is held by")
	rig.Kill(s.t, p.Find(s.tool))
	p.ExitCode()
	expectUnlocked(s, blue)

	s.sh("lockd doctor").Expect(0, "did not finish")
	listed := strings.Fields(s.sh(`"$TF" workspace list`).Expect(0))
	if strings.Join(listed, " ") != "default * blue" {
		t.Errorf("the workspaces are %q, want only default and blue", listed)
	}
	s.sh(`"$TF" workspace select default`).Expect(0)
	s.run(`--strict -- "$TF" workspace delete -force blue`).Expect(0)
	if blue.content() != "" {
		t.Error("the deleted workspace still has a state")
	}
	expectUnlocked(s, usual, blue)
}

// testKilledConsole runs in a pid namespace, where lockd sees no other test's Terraform.
func (c cloud) testKilledConsole(t *testing.T) {
	unshare := programs.Find(t, "unshare")
	s, state := newSite(t).using("tofu"), c.newState(t)
	s.initialise(state)
	p := s.sh(`mkfifo input; exec ` + unshare +
		` -rpf --mount-proc sh -c 'lockd run --strict -- "$TF" console <>input; exit $?'`)
	rig.Eventually(t, "the console's lock", func() bool {
		return p.Ended() || (state.lock() != "" && (state.freesItself == nil || state.freesItself()))
	})
	rig.Kill(s.t, p.Find(s.tool))
	p.Expect(137)
	expectUnlocked(s, state)
}

// testTerragrunt has two units at once, each of which sees the other's Terraform on its machine.
func (c cloud) testTerragrunt(t *testing.T) {
	programs.Find(t, "terragrunt")
	s, place := newSite(t).using("terraform"), c.newPlace(t)
	var states []backendState
	for _, unit := range []string{"a", "b"} {
		state := place.state(unit, "default")
		states, s.env = append(states, state), append(s.env, state.env...)
		s.Write(unit+"/terragrunt.hcl", "")
		s.Write(unit+"/main.tf", "terraform {\n"+state.block+"\n}\n"+strings.ReplaceAll(gated, ".reached", "."+unit))
	}
	s.env = append(s.env, "TG_TF_PATH="+programs.Find(t, "terraform"), "TG_NON_INTERACTIVE=true", "TG_PARALLELISM=2")
	p := s.towardGate("units", "exec lockd run --strict -- terragrunt run --all apply")
	s.AwaitFile(p, "units.a")
	s.AwaitFile(p, "units.b")
	for _, state := range states {
		awaitGuarded(s, state)
	}
	s.OpenGate("units")
	p.Expect(0)
	expectUnlocked(s, states...)
}

func (c cloud) testReap(t *testing.T) {
	place, sites, states := c.newPlace(t), map[string]*site{}, map[string]backendState{}
	for _, stack := range []string{"live", "dead", "plain"} {
		sites[stack], states[stack] = newSite(t).using("terraform"), place.state(stack, "default")
		sites[stack].initialise(states[stack])
	}
	doomed := sites["dead"].atGate("g", fmt.Sprintf("exec lockd run --ttl %s -- %s", c.shortestTTL(), apply))
	awaitGuarded(sites["dead"], states["dead"])
	doomed.KillTree()
	live := sites["live"].atGate("g", "exec lockd run --ttl 1m --who ci@runner-7 -- "+apply)
	awaitGuarded(sites["live"], states["live"])
	plain := sites["plain"].atGate("g", apply)

	s := sites["dead"]
	s.env = append(s.env, "PLACE="+place.where)
	rig.Eventually(t, "the dead run's lock to lapse", func() bool { return verdicts(s)[states["dead"].name] == "dead" })
	s.sh(asOperator+`lockd reap "$PLACE"`).Expect(0, states["dead"].name)
	got := verdicts(s)
	if got[states["live"].name] != "alive" || got[states["plain"].name] != "unknown" || got[states["dead"].name] != "" {
		t.Errorf("after reap the locks are %v, want only the live one and the plain one", got)
	}
	s.sh(plan).Expect(0)
	s.run("-- "+plan).Expect(0, "did not finish")
	sites["live"].OpenGate("g")
	sites["plain"].OpenGate("g")
	live.Expect(0)
	plain.Expect(0)
}

// asOperator gives a script the right to list Leases, which Terraform has no need of.
const asOperator = `export KUBE_TOKEN="$OPERATOR_TOKEN"; `

func verdicts(s *site) map[string]string {
	s.t.Helper()
	var listed struct {
		Locks []struct{ Name, Verdict string }
	}
	output := s.sh(asOperator + `sleep 0.5; lockd locks "$PLACE" --json`).Expect(0)
	err := json.Unmarshal([]byte(output), &listed)
	if err != nil {
		s.t.Fatalf("%v in %s", err, output)
	}
	byName := map[string]string{}
	for _, lock := range listed.Locks {
		byName[lock.Name] = lock.Verdict
	}
	return byName
}

// signIn is one way to give a backend its credentials. Where it gives several, the service refuses all but the one
// that the tool prefers.
type signIn struct {
	name string
	// only names the one tool that the case is for, if not both.
	only string
	// env is read by a shell.
	env string
	// accepted is the credential that the service takes.
	accepted string
}

// testSignIns runs the real tool under --strict, so that a case passes only if lockd and the tool chose alike.
func testSignIns(t *testing.T, s *site, accept func(credential string), cases []signIn) {
	for _, c := range cases {
		if c.only != "" && c.only != s.tool {
			continue
		}
		accept(c.accepted)
		p := s.sh(fmt.Sprintf("export %s; exec lockd run --strict --wait 0s -- %s", c.env, plan))
		if p.ExitCode() != 0 {
			t.Errorf("%s: exit %d: %s", c.name, p.ExitCode(), p.Output())
		}
	}
}

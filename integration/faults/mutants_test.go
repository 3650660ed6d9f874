package faults_test

import (
	"cmp"
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/rig"
)

var runMutants = flag.Bool("mutants", false, "also check that the fault test catches each safeguard being taken out")

// mutant is lockd with one safeguard taken out.
type mutant struct {
	name, file string
	// edits maps text that is in the file exactly once to its replacement.
	edits map[string]string
	// breaks lists the rules of which it must be seen to break one.
	breaks []error
}

// What is lost shows in one of these ways first, depending on who calls next.
var (
	lostLease  = []error{errRobbed, errHolders, errTwoHolders, errRightfulWrite, errStaleWrite}
	lostCommit = append([]error{errLostWrite, errToken}, lostLease...)
)

var mutants = []mutant{
	{
		name: "NoFence", file: "pkg/lease/fence.go", breaks: []error{errStaleWrite},
		edits: map[string]string{"verdict := s.judgeWrite(w)": "verdict := Verdict{Author: s.judgeWrite(w).Author}"},
	},
	{
		name: "NoFenceForEndedLeases", file: "pkg/lease/rules_terraform.go", breaks: []error{errStaleWrite},
		edits: map[string]string{"if c.LateWriter != w.secret {\n\t\t\tv.Refusal": "if false {\nv.Refusal"},
	},
	{
		name: "NoReadBackOfSecret", file: "pkg/lease/queue.go", breaks: []error{errOwnLease, errTwoHolders, errHolders},
		edits: map[string]string{"if own != nil {": "if false {"},
	},
	{
		name: "NoReadBackOfBlob", file: "internal/state/publish.go", breaks: []error{errStoredTwice},
		edits: map[string]string{
			"return e.ID == p.ID":       "return false",
			"if p.deletes || e.Refused": "if true || e.Refused",
		},
	},
	{
		name: "UnknownOutcomeIsSuccess", file: "pkg/lease/committer.go", breaks: lostCommit,
		edits: map[string]string{
			"return c.updateFromStore(ctx, name, apply, s)": "return answer",
			"unconfirmed = s\n":                             "return answer\n",
		},
	},
	{
		name: "NoConditionOnRecord", file: "pkg/lease/committer.go", breaks: lostCommit,
		edits: map[string]string{"txn.If = append(txn.If, s.conditions...)": ""},
	},
	{
		name: "NoRenewal", file: "pkg/lease/renewer.go", breaks: lostLease,
		edits: map[string]string{"return r.store.Renew(": "return ctx.Err()\nreturn r.store.Renew("},
	},
}

// TestMutants always checks that each mutation still applies. With -mutants and -short, it also compiles each.
func TestMutants(t *testing.T) {
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			source := m.source(t)
			if !*runMutants {
				return
			}
			if testing.Short() {
				m.build(t, source, "./"+filepath.Dir(m.file))
				return
			}
			program := filepath.Join(t.TempDir(), "lockd")
			m.build(t, source, "-o", program, "./cmd/lockd")
			fleet := startFleet(t, cluster.Etcd, program)
			err := simulate(t, fleet, cmp.Or(*seedFlag, 1), 2*time.Minute)
			if !slices.ContainsFunc(m.breaks, func(rule error) bool { return errors.Is(err, rule) }) {
				t.Fatalf("got %v, want one of %q", err, m.breaks)
			}
			t.Logf("caught: %v", err)
		})
	}
}

func (m mutant) source(t *testing.T) string {
	source := string(rig.Must(os.ReadFile(filepath.Join(rig.Root(), m.file)))(t))
	for old, replacement := range m.edits {
		n := strings.Count(source, old)
		if n != 1 {
			t.Fatalf("the mutation no longer applies: %s has %q %d times, want once", m.file, old, n)
		}
		source = strings.Replace(source, old, replacement, 1)
	}
	return source
}

// build runs go build on the mutated source, and leaves the checkout as it is.
func (m mutant) build(t *testing.T, source string, args ...string) {
	dir := t.TempDir()
	overlay := encode(struct{ Replace map[string]string }{
		map[string]string{filepath.Join(rig.Root(), m.file): rig.WriteFile(t, dir, "mutant.go", source)},
	})
	overlayFile := rig.WriteFile(t, dir, "overlay.json", string(overlay))
	cmd := exec.Command("go", append([]string{"build", "-trimpath", "-overlay", overlayFile}, args...)...)
	cmd.Dir, cmd.Env = rig.Root(), append(os.Environ(), "CGO_ENABLED=0")
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("building the mutant: %v\n%s", err, output)
	}
}

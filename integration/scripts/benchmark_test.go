package scripts

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/programs"
)

// sideBySide runs two commands in turns, and returns the medians of their times and of each round's ratio.
func sideBySide(b *testing.B, rounds int, plain, wrapped *exec.Cmd) (plainMs, wrappedMs, ratio float64) {
	timed := func(cmd *exec.Cmd) float64 {
		again := exec.Command(cmd.Path, cmd.Args[1:]...)
		again.Env, again.Dir = cmd.Env, cmd.Dir
		start := time.Now()
		output, err := again.CombinedOutput()
		if err != nil {
			b.Fatalf("%q: %v\n%s", cmd.Args, err, output)
		}
		return time.Since(start).Seconds() * 1000
	}
	var plains, wrappeds, ratios []float64
	for b.Loop() {
		for range rounds {
			plainMs, wrappedMs = timed(plain), timed(wrapped)
			plains = append(plains, plainMs)
			wrappeds = append(wrappeds, wrappedMs)
			ratios = append(ratios, wrappedMs/plainMs)
		}
	}
	median := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
	b.ReportMetric(0, "ns/op")
	return median(plains), median(wrappeds), median(ratios)
}

// BenchmarkShim is what the shim adds to a command that takes no lock.
func BenchmarkShim(b *testing.B) {
	s := newSite(b, cluster.StartMinIO(b))
	s.Write("main.tf", thing("a"))
	s.sh("lockd shim shims").Expect(0)
	terraform := programs.Find(b, "terraform")
	throughShim := s.command("exec " + filepath.Join("shims", "terraform") + " fmt")
	plain, wrapped, _ := sideBySide(b, 20, s.command("exec "+terraform+" fmt"), throughShim)
	b.ReportMetric(plain, "plain-ms")
	b.ReportMetric(wrapped-plain, "added-ms")
}

// BenchmarkTerragrunt plans 50 units on S3, with no daemon.
func BenchmarkTerragrunt(b *testing.B) {
	s := newSite(b, cluster.StartMinIO(b))
	var units []string
	for i := range 50 {
		units = append(units, fmt.Sprint("unit", i))
	}
	s.withUnits(thing("a"), units...)
	const planAll = "terragrunt run --all --non-interactive plan"
	s.sh(planAll).Expect(0)
	plain, wrapped, ratio := sideBySide(b, 1, s.command(planAll), s.command("lockd run --no-daemon -- "+planAll))
	b.ReportMetric(plain, "plain-ms")
	b.ReportMetric(wrapped, "lockd-ms")
	b.ReportMetric(ratio, "RATIO")
}

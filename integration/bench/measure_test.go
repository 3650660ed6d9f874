// Package bench measures lockd beside the locks that people use today. A machine's speed drifts, so contenders take
// turns within each round, and a ratio is the median of the rounds' own ratios.
package bench

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lockd/lockd/integration/internal/rig"
)

// contender gives one figure each time that it is asked.
type contender struct {
	name    string
	measure func() float64
}

// figures holds each contender's figure of each round.
type figures map[string][]float64

// takeTurns runs one round for each iteration of b, and reports each contender's median.
func takeTurns(b *testing.B, unit string, contenders ...contender) figures {
	f := figures{}
	for round := 0; b.Loop(); round++ {
		for i := range contenders {
			c := contenders[(round+i)%len(contenders)]
			f[c.name] = append(f[c.name], c.measure())
		}
	}
	b.ReportMetric(0, "ns/op")
	for name, values := range f {
		b.ReportMetric(median(values), name+"-"+unit)
	}
	return f
}

func (f figures) reportRatio(b *testing.B, pick func([]float64) float64, peers ...string) {
	b.ReportMetric(f.ratio(pick, peers...), "RATIO")
}

// ratio compares lockd with the best of the peers, where pick is slices.Max or slices.Min.
func (f figures) ratio(pick func([]float64) float64, peers ...string) float64 {
	var ratios []float64
	for round, value := range f["lockd"] {
		var theirs []float64
		for _, peer := range peers {
			theirs = append(theirs, f[peer][round])
		}
		ratios = append(ratios, value/pick(theirs))
	}
	return median(ratios)
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// medianOf returns the median of n samples, in milliseconds.
func medianOf(n int, sample func() time.Duration) float64 {
	values := make([]float64, n)
	for i := range values {
		values[i] = milliseconds(sample())
	}
	return median(values)
}

// callers is how many clients a busy server has.
const callers = 64

// forEach calls work with 0 to n-1, from many callers at once.
func forEach(t testing.TB, n int, work func(i int) error) {
	t.Helper()
	var next atomic.Int64
	together(t, callers, func(context.Context, int) error {
		for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
			err := work(i)
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// together runs work in n goroutines. The first error ends their context, and then the test.
func together(t testing.TB, n int, work func(ctx context.Context, i int) error) {
	t.Helper()
	ctx, fail := context.WithCancelCause(t.Context())
	defer fail(nil)
	var workers sync.WaitGroup
	for i := range n {
		workers.Go(func() {
			err := work(ctx, i)
			if err != nil {
				fail(err)
			}
		})
	}
	workers.Wait()
	if ctx.Err() != nil {
		t.Fatal(context.Cause(ctx))
	}
}

// memory returns a line of /proc/PID/smaps_rollup, in MiB. Rss counts each page that the process has in memory;
// Pss divides a page among the processes that share it; Anonymous leaves out the pages of files.
func memory(t testing.TB, pid int, field string) float64 {
	t.Helper()
	rollup := rig.Must(os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid)))(t)
	_, rest, _ := strings.Cut(string(rollup), "\n"+field+":")
	return rig.Must(strconv.ParseFloat(strings.Fields(rest)[0], 64))(t) / 1024
}

// metric returns the value of one of a daemon's series.
func metric(t testing.TB, d *rig.Daemon, series string) float64 {
	t.Helper()
	response, err := http.Get(d.Addr + "/metrics")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	_, rest, _ := strings.Cut(string(rig.Must(io.ReadAll(response.Body))(t)), "\n"+series+" ")
	value, _, _ := strings.Cut(rest, "\n")
	return rig.Must(strconv.ParseFloat(value, 64))(t)
}

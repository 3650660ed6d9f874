package daemon

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// Go collects when the heap has doubled. With the few MiB that most daemons need, that is far too often under load,
// and with many leases it wastes memory.
const (
	smallestHeapGoal = 16 << 20
	leastGrowth      = 50 // percent
)

// paceCollector sets the heap's goal anew after every collection, unless GOGC says otherwise.
func paceCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	runtime.AddCleanup(new([32]byte), func(live []metrics.Sample) {
		metrics.Read(live)
		debug.SetGCPercent(growthFor(live[0].Value.Uint64()))
		paceCollector()
	}, []metrics.Sample{{Name: "/gc/heap/live:bytes"}})
}

func growthFor(live uint64) (percent int) {
	const counted = 4 << 20 // the runtime's own smallest heap, which it scales by the percentage too
	return max(leastGrowth, int(100*smallestHeapGoal/max(live, counted))-100)
}

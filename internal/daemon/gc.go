package daemon

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// By default Go collects garbage when the heap has doubled. With the few MiB that most daemons need, that is far too
// often under load, and with many leases it wastes memory.
const (
	minHeapGoal  = 16 << 20
	minGCPercent = 50
)

// tuneGC adjusts the garbage collector's percentage after every collection, unless GOGC is set.
func tuneGC() {
	if os.Getenv("GOGC") != "" {
		return
	}
	// The array is garbage at once, so its cleanup runs after the next collection.
	runtime.AddCleanup(new([32]byte), func(live []metrics.Sample) {
		metrics.Read(live)
		debug.SetGCPercent(gcPercentFor(live[0].Value.Uint64()))
		tuneGC()
	}, []metrics.Sample{{Name: "/gc/heap/live:bytes"}})
}

// gcPercentFor returns the percentage that lets a heap of liveBytes grow to [minHeapGoal] at least.
func gcPercentFor(liveBytes uint64) int {
	const runtimeMinHeap = 4 << 20 // the runtime scales this by the percentage too
	return max(minGCPercent, int(100*minHeapGoal/max(liveBytes, runtimeMinHeap))-100)
}

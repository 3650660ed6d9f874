package rig

import (
	"slices"
	"testing"
	"time"
)

// ReportDelays reports the median and the worst of delays in milliseconds, in place of the time of a round.
func ReportDelays(b *testing.B, unit string, delays []time.Duration) {
	slices.Sort(delays)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(delays[len(delays)/2].Seconds()*1e3, "median-"+unit)
	b.ReportMetric(delays[len(delays)-1].Seconds()*1e3, "worst-"+unit)
}

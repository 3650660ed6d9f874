package daemon

import "testing"

func TestHeapGoal(t *testing.T) {
	for liveMiB, want := range map[uint64]int{0: 300, 4: 300, 8: 100, 12: 50, 1000: 50} {
		got := gcPercentFor(liveMiB << 20)
		if got != want {
			t.Errorf("a heap of %d MiB may grow by %d%%, want %d%%", liveMiB, got, want)
		}
	}
}

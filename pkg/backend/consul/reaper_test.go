package consul

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestReaperCountsOnlyTimeInWhichItSawALeader(t *testing.T) {
	const ttl = 10 * time.Second
	for name, c := range map[string]struct {
		upset func(*reaper, entry)
		want  time.Duration // from the upset's start, 4 s into the TTL, until the pulse is due
	}{
		"nothing happens": {func(*reaper, entry) {}, 6 * time.Second},
		"a renewal":       {func(r *reaper, e entry) { r.observe("k", e) }, ttl},
		"the watcher is paused": {
			func(*reaper, entry) { time.Sleep(time.Hour) }, time.Hour + probeEvery + 6*time.Second,
		},
		"a probe waits out an election": {
			func(r *reaper, _ entry) {
				asked := time.Now()
				time.Sleep(2 * time.Second)
				r.advance(asked)
			}, 2*time.Second + probeEvery + 6*time.Second,
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r, pulse := newReaper(nil, nil), entry{revision: 1, session: "s", flags: pulseFlags(ttl)}
				probe := func() (due bool) {
					time.Sleep(probeEvery)
					return len(r.advance(time.Now())) > 0
				}
				probe()
				r.observe("k", pulse)
				for range 4 * time.Second / probeEvery {
					probe()
				}
				start := time.Now()
				c.upset(r, pulse)
				for !probe() {
					if time.Since(start) > c.want {
						break
					}
				}
				got := time.Since(start)
				if got != c.want {
					t.Errorf("due after %v, want %v", got, c.want)
				}
			})
		})
	}
}

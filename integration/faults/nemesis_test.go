package faults_test

import (
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/rig"
)

// Outages are meant to stay under a third of liveRunTTL.
const shortestOutage, longestOutage = 1200 * time.Millisecond, 2800 * time.Millisecond

// outage is a fault that lasts a while.
type outage struct {
	name string
	// begin returns the way to end it, which waits until what was broken runs again, but not for lockd to notice.
	begin func(victims []*daemon) (end func())
}

func (s *simulation) outages() []outage {
	onEach := func(breakIt, mendIt func(*daemon)) func([]*daemon) func() {
		return func(victims []*daemon) func() {
			for _, d := range victims {
				breakIt(d)
			}
			return func() {
				for _, d := range victims {
					mendIt(d)
				}
			}
		}
	}
	signal := func(sig syscall.Signal) func(*daemon) { return func(d *daemon) { d.Signal(sig) } }
	front := func(state linkState) func(*daemon) { return func(d *daemon) { d.front.set(state) } }
	back := func(state linkState) func(*daemon) { return func(d *daemon) { d.back.set(state) } }
	onLeader := func(breakIt, mendIt func(*cluster.Node)) func([]*daemon) func() {
		return func([]*daemon) func() {
			leader := s.cluster.Leader()
			breakIt(leader)
			return func() {
				s.cluster.Leader()
				mendIt(leader)
			}
		}
	}
	outages := []outage{
		{"daemons killed", onEach((*daemon).kill, func(d *daemon) { d.start(s.t) })},
		{"daemons paused", onEach(signal(syscall.SIGSTOP), signal(syscall.SIGCONT))},
		{"links to daemons cut", onEach(front(cut), front(working))},
		{"links to daemons stalled", onEach(front(stalled), front(working))},
	}
	if s.cluster == nil {
		return outages
	}
	return append(outages,
		outage{"links to the store cut", onEach(back(cut), back(working))},
		outage{"links to the store stalled", onEach(back(stalled), back(working))},
		outage{"store's leader killed", onLeader((*cluster.Node).Kill, (*cluster.Node).Restart)},
		outage{"store's leader paused", onLeader((*cluster.Node).Pause, (*cluster.Node).Resume)},
	)
}

// causeOutage causes one outage, and waits until the fleet and the live runs have got over it.
func (s *simulation) causeOutage(o outage, random *rand.Rand) {
	victims, length := s.daemons, between(random, shortestOutage, longestOutage)
	one := random.IntN(2 * len(victims))
	if one < len(victims) {
		victims = victims[one : one+1]
	}
	from := time.Now()
	s.outageBegan.Store(&from)
	end := o.begin(victims)
	pause(s.ctx, length)
	end()
	to := time.Now()
	if to.Sub(from) >= liveRunTTL/3 {
		s.excusedAt.Store(&to)
	} else {
		s.tally.add(shortOutage)
	}
	s.outageBegan.Store(nil)
	s.tally.add(o.name)
	s.t.Logf("%8.3f to %8.3f s  %s", from.Sub(epoch).Seconds(), to.Sub(epoch).Seconds(), o.name)

	if s.cluster != nil {
		s.cluster.AwaitReady()
	}
	s.awaitReady(s.t)
	// Without this, two outages could make one long one.
	rig.Eventually(s.t, "the keepers to renew", func() bool {
		return s.ctx.Err() != nil || !slices.ContainsFunc(s.liveRuns, func(k *liveRun) bool { return k.behind(to) })
	})
	pause(s.ctx, 500*time.Millisecond) // the players need time to get anything done
}

var frontTraps = []trap{
	{name: "reply to an acquire dropped", catches: containing("POST /v1/locks/"), delivers: true},
	{name: "reply to a renewal dropped", catches: containing("PUT /v1/locks/"), delivers: true},
	{name: "reply to a write dropped", catches: containing("POST /tf/"), delivers: true},
	{name: "reply to a release dropped", catches: containing("DELETE /v1/locks/"), delivers: true},
}

// A commit is known by its keys, since no read asks for these together.
var (
	commitsEnding  = containing("live/lock/", "history/")
	commitsPulse   = containing("live/lock/", "live/pulse/")
	commitsVersion = containing("usage/", "/info")
)

func commitsGrant(request []byte) bool { return commitsPulse(request) && !commitsEnding(request) }

var backTraps = []trap{
	{name: "store's reply to a grant dropped", catches: commitsGrant, delivers: true},
	{name: "store's reply to a version dropped", catches: commitsVersion, delivers: true},
	{name: "store's reply to an ending dropped", catches: commitsEnding, delivers: true},
	{name: "commit of a grant dropped", catches: commitsGrant},
	{name: "commit of a version dropped", catches: commitsVersion},
	{name: "commit of an ending dropped", catches: commitsEnding},
}

// setTraps sets each of traps in turn, once the one before has sprung.
func (s *simulation) setTraps(armed *atomic.Pointer[trap], traps []trap, random *rand.Rand) {
	defer armed.Store(nil)
	for next := 0; pause(s.faultPhase, between(random, 100*time.Millisecond, 400*time.Millisecond)); {
		if armed.Load() == nil {
			t := traps[next%len(traps)]
			t.onLoss = func() { s.tally.add(t.name) }
			armed.Store(&t)
			next++
		}
	}
}

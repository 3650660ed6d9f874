package faults_test

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/lockd/lockd/integration/cluster"
)

// slowProbe is about a hundred times what a probe should take. A renewal needs several such calls in a row.
const slowProbe = 300 * time.Millisecond

// watchForOverload notes when the machine is too busy to run the fleet, which is an outage that nobody planned.
// No probe goes through lockd's use of the store, so a daemon that is slow to recover gets no excuse from it.
func (s *simulation) watchForOverload() {
	for pause(s.faultPhase, slowProbe) {
		if s.outageBegan.Load() == nil && !s.answersPromptly(s.ctx) && s.outageBegan.Load() == nil {
			s.excusedAt.Store(new(time.Now()))
			s.tally.add(overload)
		}
	}
}

// answersPromptly asks each daemon whether it runs, and the store, through any node, for something that needs a quorum.
func (f *fleet) answersPromptly(ctx context.Context) bool {
	answers := func(method, path string) func(endpoint string) bool {
		return func(endpoint string) bool {
			a, err := request{method: method, path: path}.send(ctx, "http://"+endpoint, slowProbe)
			return err == nil && a.status == http.StatusOK
		}
	}
	for _, d := range f.daemons {
		if !answers(http.MethodGet, "/healthz")(d.listen) {
			return false
		}
	}
	switch f.kind {
	case embedded:
		return true
	case cluster.Consul:
		return slices.ContainsFunc(f.cluster.Endpoints(), answers(http.MethodPut, "/v1/kv/probe"))
	}
	return slices.ContainsFunc(f.cluster.Endpoints(), answers(http.MethodGet, "/health"))
}

// excusedSince reports whether the machine has been overloaded, or an outage has overrun TTL/3, as an election can.
func (s *simulation) excusedSince(then time.Time) bool {
	began, excused := s.outageBegan.Load(), s.excusedAt.Load()
	return began != nil && time.Since(*began) >= liveRunTTL/3 || excused != nil && excused.After(then)
}

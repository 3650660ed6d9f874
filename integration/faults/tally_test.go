package faults_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// What is counted, beside the faults.
const (
	grantedAcquire  = "acquires granted"
	refusedAcquire  = "acquires refused"
	queueSeen       = "queues seen"
	sharersTogether = "shared leases seen together"
	renewal         = "renewals"
	stateRead       = "reads of state"
	acceptedWrite   = "writes accepted"
	refusedWrite    = "writes refused"
	unanswered      = "attempts with no answer"
	heartbeat       = "heartbeats"
	failedHeartbeat = "heartbeats that failed"
	shortOutage     = "outages under TTL/3"

	expiry      = "expiries"
	fencedWrite = "late writes refused after a successor"
	lateWrite   = "late writes accepted with no successor"
	leaseKept   = "live leases kept to the end"
	excusedLoss = "live leases lost to overload or an outage over TTL/3"
	overload    = "probes that found the machine overloaded"
)

var (
	// A run goes on until it has seen each of these, and each fault.
	neededDuringFaults = []string{
		grantedAcquire, refusedAcquire, queueSeen, sharersTogether, renewal, stateRead, acceptedWrite, refusedWrite,
		unanswered, heartbeat, failedHeartbeat, shortOutage,
	}
	// These may come only after the faults, since an election gives every lease a whole TTL again.
	neededInAll = []string{expiry, fencedWrite, lateWrite, leaseKept}
)

// tally counts what a run has exercised.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (t *tally) add(what string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts[what]++
}

func (t *tally) missing(needed []string) []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(needed), func(what string) bool { return t.counts[what] > 0 })
}

func (t *tally) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	var text strings.Builder
	for _, what := range slices.Sorted(maps.Keys(t.counts)) {
		fmt.Fprintf(&text, "\n%7d %s", t.counts[what], what)
	}
	return text.String()
}

package faults_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/lockd/lockd/pkg/client"
)

const (
	liveRunTTL = 12 * time.Second
	// liveRunCount spreads the renewals so closely that one falls due in every outage.
	liveRunCount = 8
)

// liveRun is a live run: it holds one lease through all the faults, with the real client and its heartbeat.
type liveRun struct {
	*simulation
	name  string
	addrs []string
	// due is when the next renewal is to be sent, or nil while there is no lease.
	due atomic.Pointer[time.Time]
}

// RoundTrip watches the heartbeat. Like the client, it counts from when a grant or a renewal was sent: a daemon that
// was paused meanwhile dates it later, and would hide a renewal that is due.
func (k *liveRun) RoundTrip(r *http.Request) (*http.Response, error) {
	sent := time.Now()
	response, err := web.Transport.RoundTrip(r)
	succeeded := err == nil && response.StatusCode == http.StatusOK
	if succeeded && (r.Method == http.MethodPost || r.Method == http.MethodPut) {
		k.due.Store(new(sent.Add(liveRunTTL / 2)))
	}
	switch {
	case r.Method != http.MethodPut:
	case succeeded:
		k.tally.add(heartbeat)
	case r.Context().Err() == nil:
		k.tally.add(failedHeartbeat)
	}
	return response, err
}

// behind reports whether a renewal that fell due before then has yet to succeed.
func (k *liveRun) behind(then time.Time) bool {
	due := k.due.Load()
	return due != nil && due.Before(then)
}

// keep holds a lease from firstAt until the faults are over.
func (k *liveRun) keep(firstAt time.Time) error {
	c, err := client.New(client.Options{Addr: strings.Join(k.addrs, ","), Transport: k})
	if err != nil {
		return err
	}
	for pause(k.faultPhase, time.Until(firstAt)) {
		l, err := c.Acquire(k.faultPhase, k.name, client.Request{TTL: liveRunTTL, Wait: client.Forever})
		if err != nil {
			k.due.Store(nil)
			continue // it ran out of patience, or the faults are over
		}
		select {
		case <-l.Held().Done():
		case <-k.faultPhase.Done():
		}
		at, loss := time.Now(), context.Cause(l.Held())
		k.due.Store(nil)
		loss = errors.Join(loss, l.Release(k.ctx))
		if loss == nil {
			k.tally.add(leaseKept)
		} else if k.excusedSince(at.Add(-liveRunTTL)) {
			k.tally.add(excusedLoss)
		} else {
			return fmt.Errorf("%w: %s, at %.3f s: %w", errRobbed, k.name, at.Sub(epoch).Seconds(), loss)
		}
	}
	return nil
}

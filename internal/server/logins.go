package server

import (
	"hash/maphash"
	"net/netip"

	"golang.org/x/time/rate"
)

const (
	failedLoginBurst      = 200
	failedLoginsPerSecond = 10
	// maxThrottledLookups is how many secrets, from all the addresses over that limit, the store is asked for at once.
	maxThrottledLookups = 4
)

// loginLimiter limits the rate of failed logins from each address. It never refuses a valid credential, so it is
// harmless that addresses share a fixed number of counters, and no flood of addresses can fill its memory.
type loginLimiter struct {
	seed     maphash.Seed
	counters [1024]*rate.Limiter
	// lookupSlots is the semaphore for [maxThrottledLookups].
	lookupSlots chan struct{}
}

func newLoginLimiter() *loginLimiter {
	l := &loginLimiter{seed: maphash.MakeSeed(), lookupSlots: make(chan struct{}, maxThrottledLookups)}
	for i := range l.counters {
		l.counters[i] = rate.NewLimiter(failedLoginsPerSecond, failedLoginBurst)
	}
	return l
}

func (l *loginLimiter) countFailure(c *call) (withinLimit bool) { return l.counterOf(c).Allow() }

func (l *loginLimiter) overLimit(c *call) bool { return l.counterOf(c).Tokens() < 1 }

func (l *loginLimiter) counterOf(c *call) *rate.Limiter {
	remote, _ := netip.ParseAddrPort(c.RemoteAddr) // callers with no address share a counter
	addr := remote.Addr().Unmap()
	network, _ := addr.Prefix(min(addr.BitLen(), 64)) // one IPv6 host has a whole /64
	return l.counters[maphash.Comparable(l.seed, network)%uint64(len(l.counters))]
}

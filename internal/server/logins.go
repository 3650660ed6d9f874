package server

import (
	"hash/maphash"
	"net/netip"

	"golang.org/x/time/rate"
)

const (
	failedLoginBurst, failedLoginsPerSecond = 200, 10
	// doubtfulLookUps is how many unknown secrets, from addresses past that limit, are with the store at once.
	doubtfulLookUps = 4
)

// logins counts failed logins by address. A valid credential is never refused on its account, so addresses can
// share counters, and there is no table to fill.
type logins struct {
	seed     maphash.Seed
	counters [1024]*rate.Limiter
	doubtful chan struct{}
}

func newLogins() *logins {
	l := &logins{seed: maphash.MakeSeed(), doubtful: make(chan struct{}, doubtfulLookUps)}
	for i := range l.counters {
		l.counters[i] = rate.NewLimiter(failedLoginsPerSecond, failedLoginBurst)
	}
	return l
}

func (l *logins) of(c *call) *rate.Limiter {
	remote, _ := netip.ParseAddrPort(c.RemoteAddr) // callers with no address share a counter
	addr := remote.Addr().Unmap()
	network, _ := addr.Prefix(min(addr.BitLen(), 64)) // one IPv6 host has a whole /64
	return l.counters[maphash.Comparable(l.seed, network)%uint64(len(l.counters))]
}

func (l *logins) exhausted(c *call) bool { return l.of(c).Tokens() < 1 }

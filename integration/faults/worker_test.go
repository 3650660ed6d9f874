package faults_test

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/lockd/lockd/pkg/lease"
)

// workerTTL is etcd's shortest. Consul raises it.
const workerTTL = 2 * time.Second

// worker is a client of one workload's name, which records all that it is told. It runs in a goroutine of its own,
// which ends if the workload is called off.
type worker struct {
	*workload
	id     string
	random *rand.Rand
	serial int
}

// heldLease is a lease as its holder knows it. The zero value is no lease.
type heldLease struct {
	who, secret string
	ttl         time.Duration
	// renewed is when the last call that gave it a whole TTL was sent.
	renewed time.Time
}

// exchange is a request that was repeated until it was answered.
type exchange struct {
	answer
	firstSent, lastSent, answered time.Time
	// doubts counts the attempts before the last, each of which may have taken effect, or may yet.
	doubts int
}

// must gives value, or calls the workload off: must(f())(p).
func must[T any](value T, err error) func(*worker) T {
	return func(p *worker) T {
		if err != nil {
			p.quit(err)
		}
		return value
	}
}

func (p *worker) quit(cause error) {
	p.abort(fmt.Errorf("%s: %w", p.id, cause))
	runtime.Goexit()
}

func (p *worker) pause(d time.Duration) {
	if !pause(p.ctx, d) {
		p.quit(context.Cause(p.ctx))
	}
}

func (p *worker) think() { p.pause(between(p.random, 20*time.Millisecond, 150*time.Millisecond)) }

func (p *worker) chance(percent int) bool { return p.random.IntN(100) < percent }

func (p *worker) label() string {
	p.serial++
	return p.id + strconv.Itoa(p.serial)
}

// ask repeats r, on any daemon, while there is no answer or a 503. It gives up on an attempt sooner than most
// outages end, so that abandoned requests arrive late.
func (p *worker) ask(r request, wait time.Duration, statuses ...int) exchange {
	timeout := time.Second
	for x := (exchange{firstSent: time.Now()}); ; x.doubts++ {
		var err error
		x.lastSent = time.Now()
		x.answer, err = r.send(p.ctx, p.addrs[p.random.IntN(len(p.addrs))], wait+timeout)
		x.answered = time.Now()
		if err == nil && x.status != http.StatusServiceUnavailable {
			if !slices.Contains(statuses, x.status) {
				p.quit(fmt.Errorf("%s %s answered %v", r.method, r.path, x.answer))
			}
			return x
		}
		if errors.Is(err, context.DeadlineExceeded) {
			timeout *= 2 // or impatient players would keep a busy machine from ever answering
		}
		p.tally.add(unanswered)
		p.think()
		p.pause(min(time.Duration(x.doubts)*50*time.Millisecond, 300*time.Millisecond))
	}
}

func (p *worker) record(x exchange, e event) { p.history.add(x.firstSent, x.answered, e) }

// acquire takes no for an answer unless it is to insist, or an earlier attempt may yet be granted.
func (p *worker) acquire(shared, insist bool) (l heldLease, ok bool) {
	l = heldLease{who: p.label(), secret: lease.NewSecret()}
	for began := time.Now(); ; p.think() {
		wait := time.Duration(p.random.IntN(3)) * 500 * time.Millisecond
		body := encode(lease.Request{
			Who:    l.who,
			Shared: shared,
			TTL:    lease.Duration(workerTTL),
			Wait:   lease.Duration(wait),
		})
		acquire := request{http.MethodPost, "/v1/locks/" + p.name, l.secret, body}
		x := p.ask(acquire, wait, http.StatusOK, http.StatusLocked, http.StatusGone)
		var grant lease.Lease
		switch x.status {
		case http.StatusLocked:
			held := must(decode[lease.HeldError](x.answer))(p)
			p.history.add(x.lastSent, x.answered, refused{l.who, shared, p.show(held.Holders), held.Queued})
			p.tally.add(refusedAcquire)
			insist = insist || x.doubts > 0
			if insist {
				continue
			}
			return heldLease{}, false
		case http.StatusGone: // it was granted, and ran out before its holder heard
			grant, l.renewed = must(decode[struct{ Lease lease.Lease }](x.answer))(p).Lease, began
		default:
			grant, l.renewed = must(decode[lease.Lease](x.answer))(p), x.lastSent
		}
		l.ttl = time.Duration(grant.TTL)
		p.history.add(began, x.answered, granted{holding{l.who, grant.Token, shared}})
		p.tally.add(grantedAcquire)
		return l, true
	}
}

func (p *worker) show(leases []lease.Lease) (s shown) {
	for _, l := range leases {
		s.holders = append(s.holders, holding{l.Who, l.Token, l.Shared})
	}
	if len(leases) > 1 {
		p.tally.add(sharersTogether)
	}
	return s
}

// holds looks at the name, which is no sign of life.
func (p *worker) holds(l heldLease) bool {
	x := p.ask(request{method: http.MethodGet, path: "/v1/locks/" + p.name}, 0, http.StatusOK)
	status := must(decode[lease.Status](x.answer))(p)
	p.record(x, p.show(status.Holders))
	if len(status.Waiters) > 0 {
		p.tally.add(queueSeen)
	}
	return slices.ContainsFunc(status.Holders, func(h lease.Lease) bool { return h.Who == l.who })
}

func (p *worker) renew(l *heldLease) {
	renew := request{method: http.MethodPut, path: "/v1/locks/" + p.name, secret: l.secret}
	x := p.ask(renew, 0, http.StatusOK, http.StatusGone)
	p.record(x, renewed{l.who, x.status == http.StatusGone})
	if x.status == http.StatusOK {
		l.renewed = x.lastSent
		p.tally.add(renewal)
	}
}

// release also records the expiry that its answer may tell of, which nobody was called for.
func (p *worker) release(l heldLease) {
	release := request{method: http.MethodDelete, path: "/v1/locks/" + p.name, secret: l.secret}
	x := p.ask(release, 0, http.StatusNoContent)
	end := lease.End(x.header.Get("Lease-End"))
	p.record(x, released{l.who, end})
	if end == lease.EndExpired {
		early := l.renewed.Add(l.ttl).Sub(x.answered)
		p.history.add(x.answered.Add(min(early, 0)), x.answered, expired{l.who, max(early, 0)})
		p.tally.add(expiry)
	}
}

// digestLength keeps a history readable.
const digestLength = 12

func digestOf(state []byte) string {
	sum := sha256.Sum256(state)
	return hex.EncodeToString(sum[:])[:digestLength]
}

// newState returns bytes that no other write has. Now and then they take two chunks.
func (p *worker) newState() []byte {
	state := []byte(p.name + " " + p.label())
	if p.chance(2) {
		for len(state) < 300<<10 {
			state = binary.BigEndian.AppendUint64(state, p.random.Uint64())
		}
	}
	return state
}

func (p *worker) write(l heldLease) (accepted bool) {
	state := p.newState()
	x := p.ask(request{http.MethodPost, "/tf/" + p.name, l.secret, state}, 0, http.StatusOK, http.StatusConflict)
	v := version{digest: digestOf(state), who: l.who, refused: x.status == http.StatusConflict}
	if v.refused {
		v.number = must(decode[lease.Version](x.answer))(p).Number
		p.tally.add(refusedWrite)
	} else {
		v.number = p.versionOf(x)
		p.tally.add(acceptedWrite)
	}
	p.record(x, wrote{v})
	p.writes.Store(v.digest, sentWrite{x, v.number})
	return !v.refused
}

func (p *worker) versionOf(x exchange) uint64 {
	return must(strconv.ParseUint(x.header.Get("State-Version"), 10, 64))(p)
}

func (p *worker) read() {
	x := p.ask(request{method: http.MethodGet, path: "/tf/" + p.name}, 0, http.StatusOK, http.StatusNotFound)
	var found read
	if x.status == http.StatusOK {
		found = read{p.versionOf(x), digestOf(x.body)}
		p.tally.add(stateRead)
	}
	p.record(x, found)
}

// sentWrite is a write with the number that its answer gave.
type sentWrite struct {
	exchange
	number uint64
}

// audit lists the name's versions. That also shows which of the attempts that got no answer were stored.
func (p *worker) audit() {
	x := p.ask(request{method: http.MethodGet, path: "/v1/versions/" + p.name}, 0, http.StatusOK)
	var all listed
	for _, kept := range slices.Backward(must(decode[lease.Versions](x.answer))(p).Versions) {
		v := version{kept.Number, kept.SHA256[:digestLength], kept.Who, kept.Refused != ""}
		all.versions = append(all.versions, v)
		found, ok := p.writes.Load(v.digest)
		if ok {
			w := found.(sentWrite)
			if w.number != v.number && w.doubts > 0 {
				p.history.add(w.firstSent, x.answered, wrote{v})
			}
		}
	}
	p.record(x, all)
}

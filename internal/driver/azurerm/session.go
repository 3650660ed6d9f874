package azurerm

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/describe"
	"github.com/lockd/lockd/internal/leaser"
	"github.com/lockd/lockd/internal/marker"
)

const (
	// A lease is infinite from when the tool takes it until lockd sees it, so lockd polls often while a tool starts.
	startInterval, startPeriod = 50 * time.Millisecond, 10 * time.Second
	searchInterval             = 250 * time.Millisecond
	// holdInterval is short enough to notice an unlock well within [endingGrace].
	holdInterval = time.Second
	// warnAfter is how long a lease may stay infinite before the user is told. Other Terraforms often end meanwhile.
	warnAfter = 10 * time.Second
)

// saved is what [lock.Resume] needs if the session's process is killed.
type saved struct {
	Child marker.Child
	// LeaseID is that of the child's lease, from when lockd asks to shorten it until the child gives it up.
	LeaseID string
}

// session watches the blob for each lease that the child takes, since a tool may lock more than once.
type session struct {
	*lock
	holder leaser.Holder
	ttl    time.Duration
	grant  leaser.Grant

	watching context.Context
	stop     context.CancelFunc
	stopped  chan struct{}

	// These belong to watch until it has stopped. renewedAt is by Azure's clock, and the others by this machine's.
	renewedAt, renewAt time.Time
	unownedSince       time.Time
	warnedUnowned      bool

	mu sync.Mutex
	saved
	// safeUntil pauses the tool before its lease can expire. Azure would refuse its writes, even where nobody else has
	// taken the lock, and a renewal can still revive such a lease.
	safeUntil      time.Time
	renewErr, lost error
}

func (l *lock) newSession(h leaser.Holder, from saved) *session {
	s := &session{lock: l, holder: h, ttl: clampTTL(h.TTL), saved: from, stopped: make(chan struct{})}
	s.watching, s.stop = context.WithCancel(context.Background())
	return s
}

func (s *session) Grant() leaser.Grant { return s.grant }

func (s *session) Started(pid int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.Child.PID = pid
}

func (s *session) Status() leaser.LockStatus {
	s.mu.Lock()
	defer s.mu.Unlock()
	state, _ := json.Marshal(s.saved) // it has only numbers, strings and a time of this era
	return leaser.LockStatus{
		SafeUntil: s.safeUntil, RenewErr: s.renewErr, Refused: errors.Is(s.renewErr, cell.ErrRefused),
		Lost: s.lost, Saved: state,
	}
}

func (s *session) current() saved {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.saved
}

// hold records the child's lease, which is safe for most of a TTL after sent. An empty ID stands for none.
func (s *session) hold(leaseID string, sent time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.LeaseID, s.safeUntil = leaseID, sent.Add(s.ttl/10*9)
	if leaseID == "" {
		s.safeUntil = time.Time{}
	}
}

func (s *session) watch() {
	defer close(s.stopped)
	for {
		ctx, cancel := context.WithTimeout(s.watching, s.ttl/5)
		err := s.poll(ctx)
		cancel()
		if s.watching.Err() != nil {
			return
		}
		isLost := s.record(err)
		if isLost {
			return
		}
		err = sleep(s.watching, s.nextInterval(err))
		if err != nil {
			return
		}
	}
}

// record updates the session's status with the result of a poll.
func (s *session) record(err error) (isLost bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.renewErr = nil
	switch {
	case errors.Is(err, leaser.ErrLost):
		// Azure refuses the tool's writes, and it must run in order to leave its state in errored.tfstate.
		s.lost, s.safeUntil = err, time.Time{}
	case s.LeaseID != "" && !isRace(err):
		s.renewErr = err
	}
	return s.lost != nil
}

func (s *session) nextInterval(err error) time.Duration {
	own := s.current()
	switch {
	case errors.Is(err, cell.ErrRefused):
		return holdInterval
	case own.LeaseID != "" && err == nil:
		return min(holdInterval, max(time.Until(s.renewAt), startInterval))
	case time.Since(own.Child.StartedAt) < startPeriod && err == nil:
		return startInterval
	case s.warnedUnowned:
		return holdInterval
	}
	return searchInterval
}

// poll reads the blob, and shortens or renews the child's lease, or else renews the run's claim.
func (s *session) poll(ctx context.Context) error {
	p, err := s.blob.read(ctx)
	if err != nil {
		return err
	}
	own := s.current()
	if own.LeaseID != "" {
		err = s.checkNotLost(p, own.LeaseID)
		if err != nil {
			return err
		}
		if p.metadata.lock().ID == own.LeaseID {
			return s.shortenOrRenew(ctx, p, own.LeaseID)
		}
		s.hold("", time.Time{})
	}
	switch {
	case judge(p) == infinite:
		return s.adopt(ctx, p, own.Child)
	case !p.locked():
		s.unownedSince = time.Time{}
		return s.renewClaim(ctx, p)
	}
	return nil
}

// checkNotLost tells a lease that was taken away from one that the tool gave up.
func (s *session) checkNotLost(p properties, leaseID string) error {
	if p.metadata.lock().ID == leaseID {
		// The tool removes its LockInfo before it gives up its lease.
		if p.state == leased || p.state == expired {
			return nil
		}
		return fmt.Errorf("%w: the lease on %s was broken during this run", leaser.ErrLost, s.address)
	}
	// Whoever followed wrote to the blob, and could do so only once the lease had expired.
	if s.renewedAt.IsZero() || p.modified.Before(s.renewedAt.Add(s.ttl)) {
		return nil
	}
	return fmt.Errorf("%w: the lease on %s expired, and another run has had it since", leaser.ErrLost, s.address)
}

// adopt makes the child's infinite lease finite.
func (s *session) adopt(ctx context.Context, p properties, child marker.Child) error {
	info := p.metadata.lock()
	if p.state != leased || !s.owns(child, info) {
		s.warnIfUnowned()
		return nil
	}
	s.unownedSince = time.Time{}
	// The call may take effect though no answer comes, so the lease counts as finite from now on.
	s.hold(info.ID, time.Now())
	s.renewedAt = p.now
	return s.shortenOrRenew(ctx, p, info.ID)
}

func (s *session) warnIfUnowned() {
	if s.unownedSince.IsZero() {
		s.unownedSince = time.Now()
	}
	if !s.warnedUnowned && time.Since(s.unownedSince) >= warnAfter {
		s.warnedUnowned = true
		s.holder.Say("lockd cannot be sure that the lock on %s is this command's, as when another Terraform of this "+
			"user runs here. It leaves that lock alone, so it will not free itself within %s if this run dies",
			s.address, describe.Span(s.ttl))
	}
}

// shortenOrRenew shortens or renews the child's lease. Both calls are on the condition that the blob is as it was read,
// and the tool writes to it before it unlocks: otherwise a late call would lock the state again.
func (s *session) shortenOrRenew(ctx context.Context, p properties, leaseID string) error {
	sent := time.Now()
	isInfinite := judge(p) == infinite
	var err error
	switch {
	case isInfinite:
		err = s.blob.shorten(ctx, p, leaseID, s.ttl)
	case p.state == expired || !sent.Before(s.renewAt):
		err = s.blob.renew(ctx, p, leaseID)
	default:
		return nil
	}
	if errors.Is(err, errOtherLease) {
		return fmt.Errorf("%w: the lease on %s has passed to another run", leaser.ErrLost, s.address)
	}
	if err != nil {
		return err
	}
	s.hold(leaseID, sent)
	s.renewedAt, s.renewAt = p.now, sent.Add(s.ttl/2)
	return nil
}

func (s *session) renewClaim(ctx context.Context, p properties) error {
	c := p.metadata.claim()
	if c.ID != s.holder.ID || p.now.Sub(c.Renewed) < s.ttl/2 {
		return nil
	}
	c.Renewed = p.now
	p.metadata.setClaim(c)
	return s.blob.write(ctx, p, "")
}

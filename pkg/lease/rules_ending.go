package lease

import (
	"cmp"
	"slices"
	"time"

	"github.com/lockd/lockd/pkg/lease/internal/storekey"
)

const (
	// rememberedSecrets is how many of a name's ended leases can still be found by their secrets.
	rememberedSecrets = 128
	// shortHashLength is how many characters of each of those hashes the record keeps. History confirms a match.
	shortHashLength = 4
	// endingsPerCommit keeps a commit within the store's limits.
	endingsPerCommit = 4
	// killedExitCode is how a shell, and lockd run, report SIGKILL.
	killedExitCode = 137
)

func isApply(operation string) bool {
	return operation == OperationApply || operation == OperationDestroy
}

// ending is the way a lease ends.
type ending struct {
	end      End
	detail   string
	exitCode int
	// orderly is set if the run wound down by itself, and so has saved its state.
	orderly bool
	// applied is set if the run's last apply ended cleanly.
	applied bool
}

// release ends a lease with the outcome that its holder reports.
func (c *change) release(h *holder, o Outcome) {
	if h.Inner != nil {
		h.abortInner()
	}
	e := h.takeOutcome(o)
	if h.Witness != WitnessNone {
		h.setRenewed(c.now)
	}
	c.end(h, e)
}

// takeOutcome sets the holder's operation from its report, and returns the ending to record.
// A timeout or a death that the manager has seen overrides a report of a clean end.
func (h *holder) takeOutcome(o Outcome) ending {
	e := ending{end: cmp.Or(o.End, EndReleased), detail: o.Detail, exitCode: o.ExitCode}
	hidesDeath := h.InnerDied && o.Operation == OperationPlan
	if o.Operation != "" && !h.Hold && !hidesDeath {
		h.Operation = o.Operation
	}
	if e.end == EndReleased && h.timedOut() {
		e.end = EndTimedOut
	}
	if e.end == EndReleased && h.InnerDied {
		e.end = EndCrashed
		e.detail = cmp.Or(o.Detail, "Terraform died inside the run")
	}
	e.orderly = e.end != EndCrashed && o.ExitCode != killedExitCode && !h.InnerDied
	e.applied = isApply(h.Operation) && o.ExitCode == 0 && h.Stop == nil
	if o.Applied != nil {
		e.applied = *o.Applied
	}
	return e
}

// timedOut reports whether the holder has been asked to stop because of its soft deadline.
func (h *holder) timedOut() bool { return h.Stop != nil && h.Stop.TimedOut }

// end moves a holder to history, and records what later holders must know of it.
func (c *change) end(current *holder, e ending) {
	h := *current // removing it from Holders overwrites what the pointer refers to
	c.Holders = slices.DeleteFunc(c.Holders, func(other holder) bool { return other.ID == h.ID })
	if h.Inner != nil {
		h.abortInner()
	}
	c.countEnding(h.Secret)
	entry := historyEntry{
		Ended:      e.of(h.Lease, c.now),
		Secret:     h.Secret,
		SawNoState: h.SawNoState,
		InnerDied:  h.InnerDied,
		number:     c.Endings,
	}
	if e.end == EndExpired && entry.Unclean() {
		entry.Displaced = c.Previous
	}
	c.ended = append(c.ended, entry)
	c.updatePrevious(&entry, e)
	if entry.Unclean() && c.policy.OnCrash.Value == CrashReview && e.end != EndRevoked && !e.orderly {
		c.holdForReview(entry.Ended)
	}
	if e.end == EndExpired && !h.Shared && !h.Hold {
		c.LateWriter = h.Secret
	}
}

// of returns l as it is after ending this way.
func (e ending) of(l Lease, at time.Time) Ended {
	return Ended{Lease: l, End: e.end, EndedAt: at, Detail: e.detail, ExitCode: e.exitCode}
}

// updatePrevious sets the warning for later holders after an unclean ending, and clears it after a clean apply.
func (c *change) updatePrevious(entry *historyEntry, e ending) {
	switch {
	case entry.Unclean():
		c.Previous = &entry.Ended
	case e.end == EndReleased && e.applied && !entry.Hold && !entry.Shared:
		c.Previous = nil
		// A lease that was granted before the write was refused was never told of it, so it does not clear that.
		if entry.Token > c.RefusedAfter {
			c.RefusedVersion, c.RefusedAfter = 0, 0
		}
	}
}

// holdForReview puts the name on hold after a lease has died, for [CrashReview].
func (c *change) holdForReview(dead Ended) {
	request := HoldRequest{
		For: Duration(maxHold),
		Who: "lockd",
		Reason: "on_crash: review; lease " + dead.ID + " ended as " + string(dead.End) +
			", so check for infrastructure that the state does not list",
	}
	t, _ := request.terms() // this request is within every limit
	t.Secret = hashOf(NewSecret())
	t.Reviews = dead.ID
	c.grant(t)
}

// countEnding takes the next number in history for the lease that had secret.
func (r *record) countEnding(secret secretHash) {
	r.Endings++
	r.EndedHashes += string(secret[:shortHashLength])
	excess := len(r.EndedHashes) - rememberedSecrets*shortHashLength
	r.EndedHashes = r.EndedHashes[max(0, excess):]
}

// possibleEndingsOf returns the numbers of the recent endings whose short hash matches secret, newest first.
func (r *record) possibleEndingsOf(secret secretHash) (numbers []uint64) {
	if secret == "" {
		return nil
	}
	number := r.Endings
	for end := len(r.EndedHashes); end > 0; end -= shortHashLength {
		if r.EndedHashes[end-shortHashLength:end] == string(secret[:shortHashLength]) {
			numbers = append(numbers, number)
		}
		number--
	}
	return numbers
}

// correctExpiry replaces an expiry with the outcome that its run reports afterwards. The run kept its backend's own
// lock, so the expiry means only that it could not reach a daemon.
func (c *change) correctExpiry(expired *historyEntry, o Outcome) *historyEntry {
	h := holder{Lease: expired.Lease, InnerDied: expired.InnerDied}
	e := h.takeOutcome(o)
	entry := *expired
	entry.Ended = e.of(h.Lease, c.now)
	entry.Displaced = nil
	c.corrected = append(c.corrected, entry)
	if expired.timelineKey() != entry.timelineKey() {
		c.obsoleteKeys = append(c.obsoleteKeys, expired.timelineKey())
	}

	if c.LateWriter == entry.Secret {
		c.LateWriter = ""
	}
	if c.Previous != nil && c.Previous.ID == entry.ID {
		c.Previous = expired.Displaced
	}
	// This run must neither replace nor clear the unclean ending of a later lease.
	if c.Previous == nil || c.Previous.Token < entry.Token {
		c.updatePrevious(&entry, e)
	}
	review := c.holderWhere(func(h *holder) bool { return h.Reviews == entry.ID })
	if review != nil && (e.end == EndReleased || e.orderly) {
		c.end(review, ending{end: EndReleased, detail: "the run under review had lost only the daemon"})
	}
	return &entry
}

// acknowledge clears Previous, and returns its entry in history with the acknowledgement added.
// If history has been trimmed past that entry, pass nil, and a new entry is made.
func (c *change) acknowledge(stored *historyEntry, i Intervention) *historyEntry {
	var entry historyEntry
	if stored != nil {
		entry = *stored
	} else {
		entry = historyEntry{Ended: *c.Previous, Secret: hashOf(NewSecret())}
		c.countEnding(entry.Secret)
		entry.number = c.Endings
	}
	entry.Acknowledged = &Acknowledgement{Who: i.Who, Identity: i.Identity, Reason: i.Reason, At: c.now}
	entry.Displaced = nil
	c.acknowledged = append(c.acknowledged, entry)
	c.Previous = nil
	return &entry
}

// signsOfLife tells which of a record's holders and waiters are alive. It is gathered just after the record is read.
type signsOfLife struct {
	// pulses holds the earliest expiry of each pulse that has not lapsed, by key.
	pulses map[string]time.Time
	// assumePulses is set if no pulse was read, and all are taken to be alive.
	assumePulses bool
	process      func(Process) Liveness
	// ownDaemonID is the daemon that gathered these. It is alive, so its pulse is not read.
	ownDaemonID string
}

func (s signsOfLife) hasPulse(key string) bool {
	_, ok := s.pulses[key]
	return ok || s.assumePulses
}

func (s signsOfLife) daemonAlive(id string) bool {
	return id == s.ownDaemonID || s.hasPulse(storekey.DaemonPulse(id))
}

// applyExpiries removes dead holders and waiters, and applies the deadlines that have come. It reports whether it
// changed anything. It does no more than fits into one commit, so repeat it until it reports false.
func (c *change) applyExpiries(signs signsOfLife) (changed bool) {
	for i := len(c.Holders) - 1; i >= 0; i-- {
		commitIsFull := len(c.ended) >= endingsPerCommit || len(c.newPulses) > 0
		if commitIsFull {
			break
		}
		expired := c.applyExpiriesOf(&c.Holders[i], signs)
		changed = changed || expired
	}
	before := len(c.Queue)
	c.Queue = slices.DeleteFunc(c.Queue, func(w waiter) bool {
		return reached(w.ReservedUntil, c.now) || !signs.daemonAlive(w.Call.Daemon)
	})
	return changed || len(c.Queue) < before
}

func (c *change) applyExpiriesOf(h *holder, signs signsOfLife) (changed bool) {
	process := signs.process(h.Process)
	switch {
	case process == Dead && (reached(h.Deadline, c.now) || h.timedOut()):
		c.end(h, ending{end: EndTimedOut})
	case process == Dead:
		c.end(h, ending{end: EndCrashed})
	case c.ttlRanOut(h, signs):
		c.expire(h, process)
	case signs.process(h.InnerProcess) == Dead:
		h.abortInner()
	case h.Stop == nil && reached(h.SoftDeadline, c.now):
		h.Stop = &Stop{TimedOut: true}
	default:
		return false
	}
	return true
}

func (c *change) ttlRanOut(h *holder, signs signsOfLife) bool {
	if h.Witness == WitnessNone {
		return reached(h.ExpiresAt, c.now)
	}
	return !signs.hasPulse(storekey.LeasePulse(c.name, h.ID))
}

// expire ends a holder whose TTL has run out, unless its process is seen to be alive and within its deadline.
func (c *change) expire(h *holder, process Liveness) {
	switch {
	case reached(h.Deadline, c.now):
		c.end(h, ending{end: EndTimedOut})
	case process == Alive:
		// The daemon or the store stalled, not the run, and nobody has taken the name.
		h.setRenewed(c.now)
		c.newPulses = append(c.newPulses, h.Lease)
	default:
		// Renewals are not written to the record, so the last one is taken to have been one TTL ago.
		lastRenewal := c.now.Add(-time.Duration(h.TTL))
		if h.Witness != WitnessNone && lastRenewal.After(h.RenewedAt) {
			h.setRenewed(lastRenewal)
		}
		c.end(h, ending{end: EndExpired})
	}
}

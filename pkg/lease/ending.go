package lease

import (
	"cmp"
	"slices"
	"time"
)

const (
	// spentSecrets is how many of a name's ended leases are still known by their secrets.
	spentSecrets = 128
	spentMark    = 4 // characters of a hash; history confirms a match
	// endingsPerCommit keeps a commit within the store's limits.
	endingsPerCommit = 4
	// killedExitCode is how a shell, and lockd run, report SIGKILL.
	killedExitCode = 137
)

func applies(operation string) bool {
	return operation == OperationApply || operation == OperationDestroy
}

// mayChange reports whether a run under the lease may change infrastructure.
func (l *Lease) mayChange() bool { return !l.Hold && !l.Shared && l.Operation != OperationPlan }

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

// release ends a lease at its holder's word.
func (c *change) release(h *holder, o Outcome) {
	if h.Inner != nil {
		h.endInner(false)
	}
	e := h.endingOf(o)
	if h.Witness != WitnessNone {
		h.renewed(c.now)
	}
	c.end(h, e)
}

// endingOf weighs a holder's word against what the manager has seen, and takes the operation from it.
func (h *holder) endingOf(o Outcome) ending {
	e := ending{end: cmp.Or(o.End, EndReleased), detail: o.Detail, exitCode: o.ExitCode}
	hidesDeath := h.InnerDied && o.Operation == OperationPlan
	if o.Operation != "" && !h.Hold && !hidesDeath {
		h.Operation = o.Operation
	}
	if e.end == EndReleased && h.Stop != nil && h.Stop.TimedOut {
		e.end = EndTimedOut
	}
	if e.end == EndReleased && h.InnerDied {
		e.end, e.detail = EndCrashed, cmp.Or(o.Detail, "Terraform died inside the run")
	}
	e.orderly = e.end != EndCrashed && o.ExitCode != killedExitCode && !h.InnerDied
	e.applied = applies(h.Operation) && o.ExitCode == 0 && h.Stop == nil
	if o.Applied != nil {
		e.applied = *o.Applied
	}
	return e
}

// end moves a holder to history, and notes what later holders must know of it.
func (c *change) end(holding *holder, e ending) {
	h := *holding
	c.Holders = slices.DeleteFunc(c.Holders, func(other holder) bool { return other.ID == h.ID })
	if h.Inner != nil {
		h.endInner(false)
	}
	c.noteEnding(h.Secret)
	past := pastLease{
		Ended:  Ended{Lease: h.Lease, End: e.end, EndedAt: c.now, Detail: e.detail, ExitCode: e.exitCode},
		Secret: h.Secret, SawNoState: h.SawNoState, InnerDied: h.InnerDied, number: c.Endings,
	}
	if e.end == EndExpired && past.Unclean() {
		past.Displaced = c.Previous
	}
	c.ended = append(c.ended, past)
	c.warnSuccessors(&past, e)
	if past.Unclean() && c.policy.OnCrash.Value == CrashReview && e.end != EndRevoked && !e.orderly {
		c.holdForReview(past.Ended)
	}
	if e.end == EndExpired && !h.Shared && !h.Hold {
		c.LateWriter = h.Secret
	}
}

// warnSuccessors leaves the warning of an unclean ending, or clears it after a clean apply.
func (c *change) warnSuccessors(past *pastLease, e ending) {
	switch {
	case past.Unclean():
		c.Previous = &past.Ended
	case e.end == EndReleased && e.applied && !past.Hold && !past.Shared:
		c.Previous = nil
		if past.Token > c.RefusedAfter { // an earlier holder was never told
			c.RefusedVersion, c.RefusedAfter = 0, 0
		}
	}
}

func (r *record) noteEnding(secret secretHash) {
	r.Endings++
	r.Spent += string(secret[:spentMark])
	r.Spent = r.Spent[max(0, len(r.Spent)-spentSecrets*spentMark):]
}

func (c *change) holdForReview(dead Ended) {
	t, _ := HoldRequest{
		For: Duration(maxHold), Who: "lockd",
		Reason: "on_crash: review; lease " + dead.ID + " ended as " + string(dead.End) +
			", so check for infrastructure that the state does not list",
	}.terms()
	t.Secret, t.Reviews = hashOf(NewSecret()), dead.ID
	c.grant(t)
}

// spentCandidates returns the numbers of the recent endings that may be secret's, newest first.
func (r *record) spentCandidates(secret secretHash) (endings []uint64) {
	for end, number := len(r.Spent), r.Endings; end > 0 && secret != ""; end, number = end-spentMark, number-1 {
		if r.Spent[end-spentMark:end] == string(secret[:spentMark]) {
			endings = append(endings, number)
		}
	}
	return endings
}

// evidence is what was seen, just after a record was read, of the things that it refers to.
type evidence struct {
	// pulses holds the earliest expiry of each pulse that has not lapsed, by key.
	pulses map[string]time.Time
	// trusting is set if no pulse was read, and all are taken to beat.
	trusting bool
	process  func(Process) Liveness
	// daemon is the reader's own id.
	daemon string
}

func (e evidence) beats(key string) bool {
	_, ok := e.pulses[key]
	return ok || e.trusting
}

// reap ends what the evidence shows to be over, as far as one commit can hold, and reports whether anything changed.
func (c *change) reap(e evidence) (changed bool) {
	for i := len(c.Holders) - 1; i >= 0 && len(c.ended) < endingsPerCommit && len(c.startPulses) == 0; i-- {
		changed = c.reapHolder(&c.Holders[i], e) || changed
	}
	waiting := len(c.Queue)
	c.Queue = slices.DeleteFunc(c.Queue, func(w waiter) bool {
		return reached(w.AwayUntil, c.now) || (w.Call.Daemon != e.daemon && !e.beats(daemonPrefix+w.Call.Daemon))
	})
	return changed || len(c.Queue) < waiting
}

func (c *change) reapHolder(h *holder, e evidence) (changed bool) {
	switch life := e.process(h.Process); {
	case life == Dead && (reached(h.Deadline, c.now) || h.Stop != nil && h.Stop.TimedOut):
		c.end(h, ending{end: EndTimedOut})
	case life == Dead:
		c.end(h, ending{end: EndCrashed})
	case h.Witness == WitnessNone && reached(h.ExpiresAt, c.now), h.Witness != WitnessNone && !e.beats(pulseKey(c.name, h.ID)):
		c.lapse(h, life)
	case e.process(h.InnerProcess) == Dead:
		h.endInner(false)
	case h.Stop == nil && reached(h.SoftDeadline, c.now):
		h.Stop = &Stop{TimedOut: true}
	default:
		return false
	}
	return true
}

// lapse handles a holder whose time has run out.
func (c *change) lapse(h *holder, life Liveness) {
	switch {
	case reached(h.Deadline, c.now):
		c.end(h, ending{end: EndTimedOut})
	case life == Alive:
		// The daemon or the store stalled, not the run, and nobody has taken the name.
		h.renewed(c.now)
		c.startPulses = append(c.startPulses, h.Lease)
	default:
		if lastSign := c.now.Add(-time.Duration(h.TTL)); h.Witness != WitnessNone && lastSign.After(h.RenewedAt) {
			h.renewed(lastSign)
		}
		c.end(h, ending{end: EndExpired})
	}
}

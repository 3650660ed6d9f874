package lease

import (
	"cmp"
	"slices"
	"time"
)

const (
	historyLength = 1000
	// spentSecrets is how many of a name's ended leases are still known by their secrets.
	spentSecrets = 128
	spentMark    = 4 // characters of a hash; history confirms a match
	// endingsPerCommit keeps a commit within the store's limits.
	endingsPerCommit = 8
	// killedExitCode is how a shell, and lockd run, report SIGKILL.
	killedExitCode = 137
)

func applies(operation string) bool {
	return operation == OperationApply || operation == OperationDestroy
}

// ending is the way a lease ends.
type ending struct {
	end      End
	detail   string
	exitCode int
	// orderly is set if the run wound down by itself, and so has saved its state.
	orderly bool
}

// release ends a lease at its holder's word.
func (c *change) release(h *holder, o Outcome) {
	e := ending{end: cmp.Or(o.End, EndReleased), exitCode: o.ExitCode}
	if h.Inner != nil {
		h.endInner(false)
	}
	if e.end == EndReleased && h.Stop != nil && h.Stop.TimedOut {
		e.end = EndTimedOut
	}
	if e.end == EndReleased && h.InnerDied {
		e.end, e.detail = EndCrashed, "Terraform died inside the run"
	}
	e.orderly = e.end != EndCrashed && o.ExitCode != killedExitCode && !h.InnerDied
	if h.Witness != WitnessNone {
		h.renewed(c.now)
	}
	c.end(h, e)
}

// end moves a holder to history, and notes what later holders must know of it.
func (c *change) end(holding *holder, e ending) {
	h := *holding
	c.Holders = slices.DeleteFunc(c.Holders, func(other holder) bool { return other.ID == h.ID })
	if h.Inner != nil {
		h.endInner(false)
	}
	past := pastLease{Ended{h.Lease, e.end, c.now, e.detail, e.exitCode}, h.Secret, h.SawNoState}
	c.ended = append(c.ended, past)
	c.noteEnding(h.Secret)

	switch mayHaveChanged := !h.Hold && !h.Shared && h.Operation != OperationPlan; {
	case !mayHaveChanged:
	case e.end != EndReleased:
		c.Previous = &past.Ended
		if c.policy.OnCrash.Value == CrashReview && e.end != EndRevoked && !e.orderly {
			c.holdForReview(past.Ended)
		}
	case applies(h.Operation) && e.exitCode == 0 && h.Stop == nil:
		c.Previous = nil
		if h.Token > c.RefusedAfter { // an earlier holder was never told
			c.RefusedVersion, c.RefusedAfter = 0, 0
		}
	}
	if e.end == EndExpired && !h.Shared && !h.Hold {
		c.LateWriter = h.Secret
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
	t.Secret = hashOf(NewSecret())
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

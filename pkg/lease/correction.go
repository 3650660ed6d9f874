package lease

import "slices"

// correct replaces an expiry with what its run reports afterwards. The run kept its backend's own lock, so the
// expiry says only that it could not reach a daemon.
func (c *change) correct(expired *pastLease, o Outcome) *pastLease {
	h := holder{Lease: expired.Lease, InnerDied: expired.InnerDied}
	e := h.endingOf(o)
	past := *expired
	past.Ended = Ended{Lease: h.Lease, End: e.end, EndedAt: c.now, Detail: e.detail, ExitCode: e.exitCode}
	past.Displaced = nil
	c.corrected = append(c.corrected, past)
	if timelineKey(expired.Ended) != timelineKey(past.Ended) {
		c.obsolete = append(c.obsolete, timelineKey(expired.Ended))
	}

	if c.LateWriter == past.Secret {
		c.LateWriter = ""
	}
	if c.Previous != nil && c.Previous.ID == past.ID {
		c.Previous = expired.Displaced
	}
	// What a later lease has left behind is not this run's to replace or to clear.
	if c.Previous == nil || c.Previous.Token < past.Token {
		c.warnSuccessors(&past, e)
	}
	review := slices.IndexFunc(c.Holders, func(h holder) bool { return h.Reviews == past.ID })
	if review >= 0 && (e.end == EndReleased || e.orderly) {
		c.end(&c.Holders[review], ending{end: EndReleased, detail: "the run under review had lost only the daemon"})
	}
	return &past
}

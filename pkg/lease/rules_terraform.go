package lease

import "time"

// lockCall describes a Terraform lock that was taken with a custom HTTP method. It is zero for the method LOCK.
//
// Terraform lets its user choose the methods of lock and unlock, and sends the same body with both. Where one method
// serves for both, only the order of calls tells them apart: Terraform reads the state once it has the lock, so the
// same call is a retry of the lock before that read, and the unlock after it.
type lockCall struct {
	Method string `json:"method"`
	// Answered is set once the Terraform has read or written state, which shows that it got the answer to its lock.
	Answered bool `json:"answered,omitempty"`
}

// lockInner gives the inner lock to a Terraform inside the holder's run.
func (h *holder) lockInner(now time.Time, secret secretHash, operation string, process Process) {
	h.Inner = &InnerLock{ID: newID(now), Operation: operation, Watched: process != ""}
	h.InnerSecret = secret
	h.InnerProcess = process
	// The lease takes on the lock's operation, but a plan replaces nothing, and nothing replaces an apply.
	// An unnamed operation replaces only a plan.
	if operation == OperationPlan || isApply(h.Operation) {
		return
	}
	if operation != "" || h.Operation == OperationPlan {
		h.Operation = operation
	}
}

// unlockInner ends the inner lock of a Terraform that has given it back.
func (h *holder) unlockInner() {
	if isApply(h.Inner.Operation) {
		h.InnerDied = false
	}
	h.Unlocked = h.InnerSecret
	h.clearInner()
}

// abortInner ends the inner lock of a Terraform that has not given it back.
// It leaves the lease showing the operation that later holders need to know about.
func (h *holder) abortInner() {
	switch {
	case h.Inner.Operation != OperationPlan:
		h.InnerDied = true
	case !h.InnerDied:
		h.Operation = OperationPlan
	}
	h.clearInner()
}

func (h *holder) clearInner() {
	h.Inner = nil
	h.InnerSecret = ""
	h.InnerProcess = ""
	h.LockCall = lockCall{}
}

// writer is the lease that a write of state claims to come from.
type writer struct {
	// secret is empty if the write names no lease. If it is set and both live and ended are nil, it is unknown.
	secret secretHash
	live   *holder
	ended  *historyEntry
	// inner is the lock of a Terraform that writes from inside a run.
	inner secretHash
}

// judgeWrite decides whether a write may become the state.
func (c *change) judgeWrite(w writer) (v Verdict) {
	switch {
	case w.live != nil:
		v.Author = &w.live.Lease
		if w.live.Shared {
			v.Refusal = "a shared lease cannot write state"
		} else if w.inner != "" && w.live.Inner != nil && w.inner != w.live.InnerSecret {
			v.Refusal = "another Terraform inside this same run has the lock"
		}
	case w.ended != nil:
		v.Author = &w.ended.Lease
		if c.LateWriter != w.secret {
			v.Refusal = "the writer's lease has ended: " + string(w.ended.End)
		}
	case w.secret != "":
		v.Refusal = "the write names a lease that this name never had, or that ended long ago"
	case len(c.Holders) > 0:
		v.Refusal = "the write names no lease, and the name is held"
	}
	return v
}

// acceptWrite records a write that has become the state. hasState is false if the write deleted it.
func (c *change) acceptWrite(w writer, hasState bool) {
	c.HasState = hasState
	if c.LateWriter != w.secret {
		c.LateWriter = ""
	}
	if w.live != nil {
		w.live.SawNoState = !hasState
		w.live.LockCall.Answered = w.live.LockCall.Method != ""
		c.extendUnwatched(w.live)
	}
}

// keepRefusedWrite records the version under which a refused write is kept, so that later holders are told of it.
func (c *change) keepRefusedWrite(verdict Verdict, version uint64) {
	c.RefusedVersion = version
	c.RefusedAfter = c.Token
	c.refusedWrites = []Event{{Name: c.name, At: c.now, Verdict: verdict, Version: version}}
}

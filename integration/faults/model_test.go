package faults_test

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lockd/lockd/pkg/lease"
)

// modelState is the model of one name. It shares no code with the product, and knows nothing of the queue.
type modelState struct {
	holders   []holding // oldest first
	lastToken uint64
	// lateWriter is the exclusive lease that expired, until somebody else is granted or writes.
	lateWriter string
	versions   []version // oldest first
}

// holding is a lease. Each acquire has a who of its own.
type holding struct {
	who    string
	token  uint64
	shared bool
}

type version struct {
	number  uint64
	digest  string
	who     string // empty if the write named no lease
	refused bool
}

func (w modelState) equal(other modelState) bool {
	return w.lastToken == other.lastToken && w.lateWriter == other.lateWriter &&
		slices.Equal(w.holders, other.holders) && slices.Equal(w.versions, other.versions)
}

func (w modelState) holder(who string) (holding, bool) {
	i := slices.IndexFunc(w.holders, func(h holding) bool { return h.who == who })
	if i >= 0 {
		return w.holders[i], true
	}
	return holding{}, false
}

func (w modelState) without(who string) modelState {
	w.holders = slices.DeleteFunc(slices.Clone(w.holders), func(h holding) bool { return h.who == who })
	return w
}

func (w modelState) admits(shared bool) bool {
	return len(w.holders) == 0 || shared && w.holders[0].shared
}

// The rules that a history can break.
var (
	errTwoHolders    = errors.New("a lease was granted beside one that excludes it")
	errToken         = errors.New("a token did not rise")
	errOwnLease      = errors.New("a holder that asked again was refused because of its own lease")
	errNoCause       = errors.New("an acquire was refused with nobody in its way")
	errHolders       = errors.New("an answer does not match who holds the name")
	errRobbed        = errors.New("a live holder lost its lease")
	errStaleWrite    = errors.New("a stale write was accepted")
	errRightfulWrite = errors.New("a rightful write was refused")
	errStoredTwice   = errors.New("a repeated write was stored twice")
	errUndone        = errors.New("a late repeat of a write undid a later one")
	errLostWrite     = errors.New("what is stored is not what was acknowledged")
)

// event is a call with its answer, or an expiry. It takes effect at one moment.
type event interface {
	// after returns the state that follows w, or the rule that the event would break in w.
	after(w modelState) (modelState, error)
}

func require(w modelState, holds bool, rule error) (modelState, error) {
	if !holds {
		return w, rule
	}
	return w, nil
}

type granted struct{ holding }

func (e granted) after(w modelState) (modelState, error) {
	_, holds := w.holder(e.who)
	if holds || !w.admits(e.shared) {
		return w, errTwoHolders
	}
	rose := e.token > w.lastToken
	w.holders, w.lastToken, w.lateWriter = append(slices.Clip(w.holders), e.holding), e.token, ""
	return require(w, rose, errToken)
}

type refused struct {
	who    string
	shared bool
	shown
	queued int
}

func (e refused) after(w modelState) (modelState, error) {
	_, holds := w.holder(e.who)
	if holds {
		return w, errOwnLease
	}
	next, err := e.shown.after(w)
	if err != nil {
		return next, err
	}
	return require(w, e.queued > 0 || !w.admits(e.shared), errNoCause)
}

type shown struct{ holders []holding }

func (e shown) after(w modelState) (modelState, error) {
	return require(w, slices.Equal(e.holders, w.holders), errHolders)
}

type renewed struct {
	who  string
	gone bool
}

func (e renewed) after(w modelState) (modelState, error) {
	_, holds := w.holder(e.who)
	return require(w, holds != e.gone, errHolders)
}

type released struct {
	who string
	end lease.End
}

func (e released) after(w modelState) (modelState, error) {
	_, holds := w.holder(e.who)
	endIsRight := holds && e.end == lease.EndReleased || !holds && e.end == lease.EndExpired
	return require(w.without(e.who), endIsRight, errHolders)
}

type expired struct {
	who string
	// early is positive if the holder heard of it less than a TTL after sending a call that renewed the lease.
	early time.Duration
}

func (e expired) after(w modelState) (modelState, error) {
	h, holds := w.holder(e.who)
	if e.early > 0 {
		return w, errRobbed
	}
	if !h.shared {
		w.lateWriter = e.who
	}
	return require(w.without(e.who), holds, errHolders)
}

type wrote struct{ version }

func (e wrote) after(w modelState) (modelState, error) {
	h, holds := w.holder(e.who)
	rightful := holds && !h.shared || e.who != "" && e.who == w.lateWriter || e.who == "" && len(w.holders) == 0
	switch {
	case !rightful && !e.refused:
		return w, errStaleWrite
	case rightful && e.refused && !w.hasOvertaken(e.version):
		return w, errRightfulWrite
	case !e.refused && e.who != "" && w.hasOvertaken(e.version):
		return w, errUndone
	case !e.refused && e.who != w.lateWriter:
		w.lateWriter = ""
	}
	n := len(w.versions)
	if n > 0 && w.versions[n-1].digest == e.digest && w.versions[n-1].refused == e.refused {
		return require(w, e.number == uint64(n), errStoredTwice)
	}
	w.versions = append(slices.Clip(w.versions), e.version)
	return require(w, e.number == uint64(len(w.versions)), errLostWrite)
}

// hasOvertaken reports whether v repeats a write that was the state, and no longer is.
func (w modelState) hasOvertaken(v version) bool {
	return w.current().digest != v.digest &&
		slices.ContainsFunc(w.versions, func(old version) bool { return old.digest == v.digest && !old.refused })
}

// read has the number 0 if it found no state.
type read struct {
	number uint64
	digest string
}

func (w modelState) current() (current read) {
	for _, v := range w.versions {
		if !v.refused {
			current = read{v.number, v.digest}
		}
	}
	return current
}

func (e read) after(w modelState) (modelState, error) {
	return require(w, e == w.current(), errLostWrite)
}

type listed struct{ versions []version }

func (e listed) after(w modelState) (modelState, error) {
	return require(w, slices.Equal(e.versions, w.versions), errLostWrite)
}

func describe(e event) string { return fmt.Sprintf("%T%+v", e, e)[len("faults_test."):] }

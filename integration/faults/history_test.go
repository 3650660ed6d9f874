package faults_test

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/lease"
)

// epoch makes every time in a history one of the monotonic clock.
var epoch = time.Now()

// history is what the clients of one name have seen.
type history struct {
	mu         sync.Mutex
	operations []porcupine.Operation
}

// add records that e took effect at some moment between from and to.
func (h *history) add(from, to time.Time, e event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.operations = append(h.operations, porcupine.Operation{
		Input:  e,
		Call:   int64(from.Sub(epoch)),
		Return: int64(to.Sub(epoch)),
	})
}

var model = porcupine.Model{
	Init:  func() any { return modelState{} },
	Equal: func(a, b any) bool { return a.(modelState).equal(b.(modelState)) },
	Step: func(w, e, _ any) (bool, any) {
		next, err := e.(event).after(w.(modelState))
		return err == nil, next
	},
}

// check fails unless the events can be put in an order that the model allows and that agrees with their times.
func (h *history) check() error {
	slices.SortFunc(h.operations, func(a, b porcupine.Operation) int { return cmp.Compare(a.Return, b.Return) })
	result, info := porcupine.CheckOperationsVerbose(model, h.operations, rig.Patience)
	switch result {
	case porcupine.Ok:
		return nil
	case porcupine.Illegal:
		orders := append(info.PartialLinearizations()[0], nil)
		return h.explain(slices.MaxFunc(orders, func(a, b []int) int { return len(a) - len(b) }))
	}
	return errors.New("the history is too tangled to check in time")
}

// explain shows the longest order that works, and why none of the events that could come next can.
func (h *history) explain(order []int) error {
	line := func(op porcupine.Operation) string {
		return fmt.Sprintf("%8.3f to %8.3f s  %s",
			time.Duration(op.Call).Seconds(), time.Duration(op.Return).Seconds(), describe(op.Input.(event)))
	}
	var (
		w     modelState
		lines []string
		stuck []error
		due   int64
	)
	for _, i := range order {
		w, _ = h.operations[i].Input.(event).after(w)
		lines = append(lines, line(h.operations[i]))
	}
	for i, op := range h.operations {
		if slices.Contains(order, i) {
			continue
		}
		due = cmp.Or(due, op.Return)
		if op.Call <= due {
			_, rule := op.Input.(event).after(w)
			stuck = append(stuck, fmt.Errorf("%s: %w", line(op), rule))
		}
	}
	return fmt.Errorf("none of these can come next:\n%w\nafter:\n%s", errors.Join(stuck...), strings.Join(lines, "\n"))
}

func TestModel(t *testing.T) {
	a, b := granted{holding{"a", 1, false}}, granted{holding{"b", 2, false}}
	sharedA, sharedB := granted{holding{"a", 1, true}}, granted{holding{"b", 2, true}}
	first, second := wrote{version{1, "x", "a", false}}, wrote{version{2, "y", "a", false}}
	aLeaves, aExpires := released{"a", lease.EndReleased}, expired{who: "a"}
	for name, c := range map[string]struct {
		events []event
		want   error
	}{
		"OneAfterAnother":      {[]event{a, first, first, renewed{who: "a"}, aLeaves, b, read{1, "x"}}, nil},
		"Sharers":              {[]event{sharedA, sharedB, shown{[]holding{sharedA.holding, sharedB.holding}}}, nil},
		"LateWrite":            {[]event{a, aExpires, renewed{"a", true}, first, second}, nil},
		"TwoHolders":           {[]event{a, b}, errTwoHolders},
		"SharerBesideHolder":   {[]event{a, sharedB}, errTwoHolders},
		"TokenRepeats":         {[]event{a, aLeaves, granted{holding{"b", 1, false}}}, errToken},
		"RefusedByItself":      {[]event{a, refused{who: "a", shown: shown{[]holding{a.holding}}}}, errOwnLease},
		"RefusedThoughFree":    {[]event{refused{who: "a"}}, errNoCause},
		"ShownFree":            {[]event{a, shown{}}, errHolders},
		"RenewedAfterItsEnd":   {[]event{a, aExpires, renewed{who: "a"}}, errHolders},
		"EarlyExpiry":          {[]event{a, expired{"a", time.Millisecond}}, errRobbed},
		"WriteAfterRelease":    {[]event{a, aLeaves, first}, errStaleWrite},
		"WriteAfterSuccessor":  {[]event{a, aExpires, b, released{"b", lease.EndReleased}, first}, errStaleWrite},
		"WriteAfterOtherWrite": {[]event{a, aExpires, wrote{version{1, "x", "", false}}, second}, errStaleWrite},
		"SharerWrites":         {[]event{sharedA, first}, errStaleWrite},
		"StrangerWrites":       {[]event{a, wrote{version{1, "x", "", false}}}, errStaleWrite},
		"HolderRefused":        {[]event{a, wrote{version{1, "x", "a", true}}}, errRightfulWrite},
		"StoredTwice":          {[]event{a, first, wrote{version{2, "x", "a", false}}}, errStoredTwice},
		"LateRepeat":           {[]event{a, first, second, wrote{version{3, "x", "a", false}}}, errUndone},
		"LateRepeatRefused":    {[]event{a, first, second, wrote{version{3, "x", "a", true}}}, nil},
		"StaleRead":            {[]event{a, first, second, read{1, "x"}}, errLostWrite},
		"NoState":              {[]event{a, first, read{}}, errLostWrite},
		"VersionMissing":       {[]event{a, first, second, listed{[]version{second.version}}}, errLostWrite},
	} {
		t.Run(name, func(t *testing.T) {
			var h history
			for i, e := range c.events {
				at := epoch.Add(time.Duration(i+1) * time.Second)
				h.add(at, at, e)
			}
			got := h.check()
			if !errors.Is(got, c.want) {
				t.Errorf("got %v, want %v", got, c.want)
			}
		})
	}
}

package lease

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lockd/lockd/internal/glob"
	"github.com/lockd/lockd/pkg/backend"
)

const (
	maxFreezes = 100
	// thawPoll is how often a waiter that a freeze keeps out looks whether it has ended.
	thawPoll = time.Second
)

// Freeze keeps new applies off every name that its pattern matches, used or not, until a set time.
type Freeze struct {
	Pattern string `json:"pattern"`
	Who     string `json:"who"`
	// Identity is as in [Lease].
	Identity string    `json:"identity,omitempty"`
	Reason   string    `json:"reason"`
	Since    time.Time `json:"since"`
	Until    time.Time `json:"until"`
}

// Freezes is a list of freezes, in the byte order of their patterns.
type Freezes struct {
	Freezes []Freeze `json:"freezes"`
}

// FreezeRequest asks for a [Freeze].
type FreezeRequest struct {
	Pattern string   `json:"pattern"`
	For     Duration `json:"for"`
	Who     string   `json:"who,omitempty"`
	Reason  string   `json:"reason"`
	// Identity is as in [Request].
	Identity string `json:"-"`
}

// ThawRequest asks to end the [Freeze] that has exactly this pattern.
type ThawRequest struct {
	Pattern string `json:"pattern"`
	Who     string `json:"who,omitempty"`
	Reason  string `json:"reason,omitempty"`
	// Identity is as in [Request].
	Identity string `json:"-"`
}

// passesFreeze is the operations that change no infrastructure, and that a plan's job needs. Any other might apply.
var passesFreeze = []string{OperationPlan, "init", "validate", "output", "show"}

func freezable(hold, shared bool, operation string) bool {
	return !hold && !shared && !slices.Contains(passesFreeze, operation)
}

// Freeze starts a freeze, or replaces the one of the same pattern. Once it has returned, no manager grants an
// exclusive lease on a matching name, but for a hold, a plan, or an operation such as init. Leases that stand go on.
func (m *Manager) Freeze(ctx context.Context, r FreezeRequest) (Freeze, error) {
	pattern, err := r.check()
	if err != nil {
		return Freeze{}, err
	}
	now := time.Now().UTC()
	freeze := Freeze{
		Pattern: pattern, Who: r.Who, Identity: r.Identity, Reason: r.Reason,
		Since: now, Until: now.Add(time.Duration(r.For)),
	}
	err = m.editFreezes(ctx, func(all []Freeze) ([]Freeze, error) {
		place, found := findFreeze(all, pattern)
		switch {
		case found:
			freeze.Since = all[place].Since
			all[place] = freeze
			return all, nil
		case len(all) >= maxFreezes:
			return nil, invalid("there are %d freezes, which is the limit; thaw some, or use a wider pattern", len(all))
		}
		return slices.Insert(all, place, freeze), nil
	})
	if err != nil {
		return Freeze{}, err
	}
	m.options.Log.Info("names frozen", "pattern", pattern, "until", freeze.Until,
		"by", authorOf(r.Who, r.Identity), "reason", r.Reason)
	return freeze, nil
}

func (r FreezeRequest) check() (pattern string, err error) {
	pattern, err = parsePattern(r.Pattern)
	switch {
	case err != nil:
		return "", err
	case r.For <= 0:
		return "", invalid(`a freeze needs a duration, such as "for": "2h"`)
	case strings.TrimSpace(r.Reason) == "":
		return "", invalid("a freeze needs a reason, for those whom it keeps out")
	}
	return pattern, errors.Join(atMost("for", time.Duration(r.For), maxHold),
		fits("who", r.Who, MaxWho), fits("reason", r.Reason, MaxReason))
}

func parsePattern(text string) (string, error) {
	err := CheckName(text)
	if err != nil {
		return "", invalid("this pattern can match no name: %v", err)
	}
	if strings.TrimSpace(text) != text {
		return "", invalid("the pattern %q has a space at one end", text)
	}
	pattern, err := glob.Parse(text)
	if err != nil {
		return "", invalid("%v", err)
	}
	return pattern, nil
}

// Thaw ends a freeze, and returns it. It returns none if no freeze has the pattern.
func (m *Manager) Thaw(ctx context.Context, r ThawRequest) (Freezes, error) {
	pattern, err := parsePattern(r.Pattern)
	err = errors.Join(err, fits("who", r.Who, MaxWho), fits("reason", r.Reason, MaxReason))
	if err != nil {
		return Freezes{}, err
	}
	ended := []Freeze{}
	err = m.editFreezes(ctx, func(all []Freeze) ([]Freeze, error) {
		place, found := findFreeze(all, pattern)
		if !found {
			return all, nil
		}
		ended = []Freeze{all[place]}
		return slices.Delete(all, place, place+1), nil
	})
	if err != nil {
		return Freezes{}, err
	}
	if len(ended) > 0 {
		m.options.Log.Info("names thawed", "pattern", pattern, "by", authorOf(r.Who, r.Identity), "reason", r.Reason)
	}
	return Freezes{ended}, nil
}

// Freezes lists the freezes that are in force.
func (m *Manager) Freezes(ctx context.Context) (Freezes, error) {
	stored, err := m.readFreezes(ctx)
	if err != nil {
		return Freezes{}, err
	}
	return Freezes{stored.inForce(time.Now())}, nil
}

// ExportFreezes returns the freezes that a backup must keep beside the archives of [Export].
func ExportFreezes(ctx context.Context, store backend.Store) ([]Freeze, error) {
	all, err := (&Manager{store: store}).Freezes(ctx)
	return all.Freezes, err
}

// ImportFreezes returns the commit with which the fill of an [Import] adds freezes to those that the store has.
func ImportFreezes(ctx context.Context, store backend.Store, freezes []Freeze) (backend.Txn, error) {
	stored, err := (&Manager{store: store}).readFreezes(ctx)
	if err != nil {
		return backend.Txn{}, err
	}
	all := stored.inForce(time.Now())
	for _, f := range freezes {
		place, found := findFreeze(all, f.Pattern)
		if !found {
			all = slices.Insert(all, place, f)
		}
	}
	return stored.replaceWith(all), nil
}

func findFreeze(all []Freeze, pattern string) (place int, found bool) {
	return slices.BinarySearchFunc(all, pattern, func(f Freeze, p string) int { return cmp.Compare(f.Pattern, p) })
}

// storedFreezes is the one key that holds all freezes. Every grant is committed only if that key is unchanged, so
// none slips past a freeze. Readers share it, so it is never modified.
type storedFreezes struct {
	Freezes
	item backend.Item
}

func (f *storedFreezes) inForce(now time.Time) []Freeze {
	all := append([]Freeze{}, f.Freezes.Freezes...)
	return slices.DeleteFunc(all, func(f Freeze) bool { return reached(f.Until, now) })
}

func (f *storedFreezes) replaceWith(all []Freeze) backend.Txn {
	return backend.Txn{
		If:   []backend.Condition{f.item.Unchanged()},
		Puts: []backend.Put{{Key: freezesKey, Value: encode(Freezes{all})}},
	}
}

// on returns the freeze of a name that ends last, or nil.
func (f *storedFreezes) on(name string, now time.Time) (last *Freeze) {
	for _, freeze := range f.Freezes.Freezes {
		endsLater := last == nil || freeze.Until.After(last.Until)
		if endsLater && !reached(freeze.Until, now) && glob.Match(freeze.Pattern, name) {
			last = &freeze
		}
	}
	return last
}

// lastFreezes returns the freezes as last read, which may be stale.
func (m *Manager) lastFreezes() *storedFreezes {
	return cmp.Or(m.freezes.Load(), noFreezes)
}

var noFreezes = &storedFreezes{item: backend.Item{Key: freezesKey}}

func (m *Manager) readFreezes(ctx context.Context) (*storedFreezes, error) {
	items, err := m.get(ctx, freezesKey)
	if err != nil {
		return nil, err
	}
	return m.decodeFreezes(items[0])
}

func (m *Manager) decodeFreezes(item backend.Item) (_ *storedFreezes, err error) {
	last := m.lastFreezes()
	if last.item.Revision == item.Revision && bytes.Equal(last.item.Value, item.Value) {
		return last, nil
	}
	stored := &storedFreezes{item: item}
	if item.Exists() {
		stored.Freezes, err = decode[Freezes](item)
	}
	if err != nil {
		return nil, err
	}
	m.freezes.Store(stored)
	return stored, nil
}

func (m *Manager) editFreezes(ctx context.Context, edit func([]Freeze) ([]Freeze, error)) error {
	for {
		stored, err := m.readFreezes(ctx)
		if err != nil {
			return err
		}
		all, err := edit(stored.inForce(time.Now()))
		if err != nil {
			return err
		}
		_, err = m.write(ctx, stored.replaceWith(all))
		if !errors.Is(err, backend.ErrConflict) {
			return err
		}
	}
}

// keepsOut reports whether the name's freeze refuses a request.
func (c *change) keepsOut(l *Lease) bool {
	return c.freeze != nil && freezable(l.Hold, l.Shared, l.Operation)
}

// markFrozen lets others pass the waiters that a freeze keeps out. Those keep their order for when it ends.
func (c *change) markFrozen() {
	for i := range c.Queue {
		w := &c.Queue[i]
		w.Frozen = c.freeze != nil && freezable(w.Hold, w.Shared, w.Operation)
	}
}

func (s *snapshot) refuseFrozen() *HeldError {
	f := s.freeze
	held := s.refuse(fmt.Sprintf("%s is frozen until %s by %s: %s",
		f.Pattern, f.Until.Format(time.RFC3339), authorOf(f.Who, f.Identity), f.Reason))
	held.Freeze = f
	return held
}

package lease

import (
	"cmp"
	"errors"
	"strings"
	"time"
)

const (
	defaultPage = 100
	maxPage     = 1000
)

// Page asks for part of a list. The zero value asks for the first 100 entries.
type Page struct {
	// After is the Next of the page before.
	After string
	// Limit is at most 1000.
	Limit int
}

// Size returns how many entries the page asks for, or an [*InvalidError].
func (p Page) Size() (int, error) {
	if p.Limit < 0 || p.Limit > maxPage {
		return 0, invalid("limit is %d; it must be 1 to %d", p.Limit, maxPage)
	}
	return cmp.Or(p.Limit, defaultPage), nil
}

// check validates a page of the names that start with prefix, and returns its size.
func (p Page) check(prefix string) (int, error) {
	limit, err := p.Size()
	return limit, errors.Join(
		err,
		checkLength("prefix", prefix, maxNameBytes),
		checkLength("after", p.After, maxNameBytes),
	)
}

// Locks is a page of the names that are held or waited for, in byte order.
type Locks struct {
	Locks []Status `json:"locks"`
	// Next is empty on the last page.
	Next string `json:"next"`
}

// Names is a page of the names that have ever been used, in byte order.
type Names struct {
	Names []string `json:"names"`
	// Next is empty on the last page.
	Next string `json:"next"`
}

// Freezes is a list of freezes, in the byte order of their patterns.
type Freezes struct {
	Freezes []Freeze `json:"freezes"`
}

// History is a page of ended leases, newest first. A name keeps its last 1000.
type History struct {
	Leases []Ended `json:"leases"`
	// Next is empty on the last page.
	Next string `json:"next"`
}

// Filter picks endings of all names. Its zero value picks all.
type Filter struct {
	Prefix string
	// Since leaves out what ended before it.
	Since time.Time
	// Unclean picks only the endings for which [Ended.Unclean] is true, acknowledged or not.
	Unclean bool
	// Allow, if set, says which names may be shown. It is not sent to a daemon.
	Allow func(name string) bool
}

func (f Filter) matches(e timelineEntry) bool {
	if !strings.HasPrefix(e.Name, f.Prefix) || (f.Unclean && !e.Unclean) {
		return false
	}
	return f.Allow == nil || f.Allow(e.Name)
}

package lease

import (
	"context"
	"slices"
	"strings"
)

// Names is a page of the names that have ever been used, in byte order.
type Names struct {
	Names []string `json:"names"`
	// Next is empty on the last page.
	Next string `json:"next"`
}

// Names lists the names that start with prefix and are in use, or have state or history.
func (m *Manager) Names(ctx context.Context, prefix string, page Page) (Names, error) {
	found := Names{Names: []string{}}
	more := false
	// In this order, a record that moves meanwhile is still found.
	for _, family := range []string{activePrefix, idlePrefix} {
		items, next, err := m.page(ctx, family, prefix, page)
		if err != nil {
			return Names{}, err
		}
		for _, item := range items {
			found.Names = append(found.Names, strings.TrimPrefix(item.Key, family))
		}
		more = more || next != ""
	}
	slices.Sort(found.Names)
	found.Names = slices.Compact(found.Names)
	limit, err := page.Size()
	if more || len(found.Names) > limit {
		found.Names, found.Next = found.Names[:limit], found.Names[limit-1]
	}
	return found, err
}

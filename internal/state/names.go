package state

import (
	"context"
	"fmt"
	"strings"

	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/lease"
)

// nameVisitor is given a name's archive of leases and its manifest, as of one moment. If the manifest is missing or
// damaged, m is empty and manifestErr says so: such a name must not be taken for one that has no state.
type nameVisitor func(a lease.Archive, m manifest, manifestErr error) error

// eachName visits every name in byte order. It merges the names that have an archive with those that have a manifest,
// since damage may have taken either of the two.
func (r *Repository) eachName(ctx context.Context, visit nameVisitor) error {
	var unvisited []string // the names that have a manifest
	for item, err := range r.items(ctx, manifestPrefix) {
		if err != nil {
			return err
		}
		unvisited = append(unvisited, strings.TrimPrefix(item.Key, manifestPrefix))
	}
	err := lease.Export(ctx, r.backend, manifestKey, func(a lease.Archive, manifestItem backend.Item) error {
		for len(unvisited) > 0 && unvisited[0] <= a.Name {
			name := unvisited[0]
			unvisited = unvisited[1:]
			if name == a.Name {
				break
			}
			err := r.visitWithoutArchive(ctx, name, visit)
			if err != nil {
				return err
			}
		}
		return visitName(a, manifestItem, visit)
	})
	if err != nil {
		return err
	}
	for _, name := range unvisited {
		err = r.visitWithoutArchive(ctx, name, visit)
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *Repository) visitWithoutArchive(ctx context.Context, name string, visit nameVisitor) error {
	items, err := r.get(ctx, manifestKey(name))
	if err != nil {
		return err
	}
	return visitName(lease.Archive{Name: name}, items[0], visit)
}

func visitName(a lease.Archive, manifestItem backend.Item, visit nameVisitor) error {
	m, err := decode[manifest](manifestItem)
	if a.HasState && !manifestItem.Exists() {
		err = fmt.Errorf("%w: %s has a state, and its list of versions is missing", ErrDamaged, a.Name)
	}
	if err != nil {
		return visit(a, manifest{}, err)
	}
	a.HasState = a.HasState || m.Current != 0
	return visit(a, m, nil)
}

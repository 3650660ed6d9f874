package state

import (
	"context"
	"errors"
	"io"
	"strings"

	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/lease"
)

// Checked is what reading all of one name has shown.
type Checked struct {
	Name string `json:"name"`
	// Whole counts the versions that read to their end.
	Whole   int              `json:"whole"`
	Damaged []DamagedVersion `json:"damaged"`
}

// DamagedVersion is a version that does not read to its end.
type DamagedVersion struct {
	// Number is zero if the name's list of versions is lost.
	Number  uint64 `json:"version"`
	Current bool   `json:"current"`
	Cause   string `json:"cause"`
}

// Check reads every name's history and versions, and changes nothing. It needs no key: it checks the stored bytes.
func (v *Vault) Check(ctx context.Context, report func(Checked)) error {
	return v.eachName(ctx, func(a lease.Archive, h head, lost error) error {
		result := Checked{Name: a.Name, Damaged: []DamagedVersion{}}
		if lost != nil {
			result.Damaged = append(result.Damaged, DamagedVersion{Current: true, Cause: lost.Error()})
		}
		defer v.pin(ctx, groupOf(a.Name))()
		for _, e := range h.Entries {
			err := v.checkVersion(ctx, a.Name, e, e.Number == h.Current)
			switch {
			case err == nil:
				result.Whole++
			case errors.Is(err, ErrDamaged):
				result.Damaged = append(result.Damaged, DamagedVersion{e.Number, e.Number == h.Current, err.Error()})
			default:
				return err
			}
		}
		report(result)
		return nil
	})
}

func (v *Vault) checkVersion(ctx context.Context, name string, e entry, current bool) error {
	infos, err := v.describe(ctx, name, []entry{e})
	if err != nil {
		return err
	}
	if e.Stored == 0 && (current || !infos[0].Deleted) {
		return infos[0].damaged(errors.New("the backup that it came from had no content for it"))
	}
	_, err = io.Copy(io.Discard, v.storedBytes(ctx, e.blob, infos[0]))
	return err
}

// eachName visits every name in byte order, with its archive and head as of one moment. Damage may have taken
// either of the two, and the name must not then pass for one with no state: lost is set if the head is gone.
func (v *Vault) eachName(ctx context.Context, visit func(a lease.Archive, h head, lost error) error) error {
	var unvisited []string
	for item, err := range v.items(ctx, headPrefix) {
		if err != nil {
			return err
		}
		unvisited = append(unvisited, strings.TrimPrefix(item.Key, headPrefix))
	}
	visitItem := func(a lease.Archive, item backend.Item) error {
		h, lost := decode[head](item)
		if lost == nil && a.HasState && !item.Exists() {
			lost = lostHead(a.Name)
		}
		if lost != nil {
			h = head{}
		}
		a.HasState = a.HasState || h.Current != 0
		return visit(a, h, lost)
	}
	// visitOrphans visits the names that have a head and no archive, up to one that has both.
	visitOrphans := func(upTo func(string) bool) error {
		for ; len(unvisited) > 0 && upTo(unvisited[0]); unvisited = unvisited[1:] {
			items, err := v.get(ctx, headKey(unvisited[0]))
			if err == nil {
				err = visitItem(lease.Archive{Name: unvisited[0]}, items[0])
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	err := lease.Export(ctx, v.backend, headKey, func(a lease.Archive, item backend.Item) error {
		err := visitOrphans(func(name string) bool { return name < a.Name })
		if err != nil {
			return err
		}
		if len(unvisited) > 0 && unvisited[0] == a.Name {
			unvisited = unvisited[1:]
		}
		return visitItem(a, item)
	})
	if err != nil {
		return err
	}
	return visitOrphans(func(string) bool { return true })
}

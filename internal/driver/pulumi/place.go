package pulumi

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/marker"
)

// Places are Pulumi's backends for `lockd locks` and `lockd reap`: the backend's URL with "pulumi+" in front.
var Places = []marker.Place{
	placeFor("file", "FOLDER"), placeFor("s3", "BUCKET[/PREFIX]"),
	placeFor("gs", "BUCKET[/PREFIX]"), placeFor("azblob", "CONTAINER[/PREFIX]"),
}

func placeFor(scheme, form string) marker.Place {
	list := func(ctx context.Context, where string, looked func(int)) iter.Seq2[marker.Entry, error] {
		return func(yield func(marker.Entry, error) bool) {
			locks, err := listLocks(ctx, scheme+"://"+where, looked)
			if err != nil {
				yield(nil, err)
			}
			for _, l := range locks {
				if !yield(l, nil) {
					return
				}
			}
		}
	}
	p := marker.Place{Scheme: "pulumi+" + scheme, Form: "pulumi+" + scheme + "://" + form, List: list}
	if scheme == "file" { // a bucket's lease name lacks the options that say which server has it
		p.Holding = folderHolding
	}
	return p
}

func folderHolding(name string) string {
	stackPath, inFolder := strings.CutPrefix(name, "pulumi/file/")
	if !inFolder {
		return ""
	}
	return path.Join("/", stackPath, "../..")
}

// listLocks returns the lock of each stack that has a marker, a note or a lock file.
func listLocks(ctx context.Context, backendURL string, looked func(int)) ([]*lock, error) {
	dir, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	where, err := locationOf(backendURL, dir)
	if err != nil {
		return nil, err
	}
	files, err := where.open(dir)
	if err != nil {
		return nil, err
	}
	locks := map[stack]*lock{}
	for _, top := range []string{markersDir, locksDir} {
		prefix := where.object(top) + "/"
		objects, err := files.List(ctx, prefix)
		if err != nil {
			return nil, err
		}
		looked(len(objects))
		for _, object := range objects {
			parts := strings.Split(strings.TrimPrefix(object, prefix), "/")
			if len(parts) == 3 && isName(parts[0]) && isName(parts[1]) {
				s := stack{project: parts[0], name: parts[1]}
				locks[s] = newLock(where, files, s)
			}
		}
	}
	return slices.SortedFunc(maps.Values(locks), byName), nil
}

func byName(a, b *lock) int { return cmp.Compare(a.name, b.name) }

// Inspect implements [marker.Entry].
func (l *lock) Inspect(ctx context.Context) (marker.Report, error) {
	report, err := l.marker.Inspect(ctx)
	if err != nil || report.Verdict != "" {
		return report, err
	}
	files, err := l.files(ctx)
	if len(files) > 0 {
		file := files[0]
		report.Verdict, report.Reason = marker.Unknown, "Pulumi took it with no marker of lockd's"
		report.Address, report.Who, report.Since = l.location.address(file.path), file.holder(), file.Timestamp
	}
	return report, err
}

// Reap implements [marker.Entry].
func (l *lock) Reap(ctx context.Context) (bool, error) {
	before, err := l.marker.Inspect(ctx)
	if err != nil {
		return false, err
	}
	removed, err := l.marker.Reap(ctx)
	if !removed {
		return false, err
	}
	return true, l.clearAfter(ctx, func(string, ...any) {}, before)
}

// Notes implements [marker.Entry].
func (l *lock) Notes() cell.Notes { return l.marker.Notes() }

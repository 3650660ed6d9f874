package gcs

import (
	"context"
	"errors"
	"iter"
	"strings"

	"github.com/lockd/lockd/internal/driver"
	"github.com/lockd/lockd/internal/driver/internal/settings"
	"github.com/lockd/lockd/internal/marker"
)

// Place is a bucket, reached by the backend's variables.
var Place = marker.Place{Scheme: "gs", Form: "gs://BUCKET[/PREFIX]", List: list, Holding: holding}

func holding(name string) string {
	where, isOurs := strings.CutPrefix(name, "gcs/")
	if !isOurs {
		return ""
	}
	return strings.TrimSuffix(where, stateSuffix)
}

func list(ctx context.Context, where string, looked func(int)) iter.Seq2[marker.Entry, error] {
	return func(yield func(marker.Entry, error) bool) {
		name, prefix, _ := strings.Cut(where, "/")
		if name == "" {
			yield(nil, errors.New("gs:// needs a bucket"))
			return
		}
		bucket, err := readAccess(settings.Read(driver.Request{}), driver.Request{}).Bucket(name)
		if err != nil {
			yield(nil, err)
			return
		}
		seen := map[string]bool{}
		for page, err := range bucket.pages(ctx, prefix) {
			if err != nil {
				yield(nil, err)
				return
			}
			looked(len(page))
			for _, found := range page {
				stem, isOurs := stemOf(found.Name)
				if !isOurs || seen[stem] {
					continue
				}
				seen[stem] = true
				if !yield(&marker.Marker{Cell: bucket.cellOf(stem)}, nil) {
					return
				}
			}
		}
	}
}

// stemOf returns the PREFIX/WORKSPACE of a lock or a note.
func stemOf(object string) (string, bool) {
	stem, isNote := strings.CutSuffix(object, noteSuffix)
	if isNote {
		return stem, true
	}
	return strings.CutSuffix(object, lockSuffix)
}

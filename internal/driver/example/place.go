package example

import (
	"context"
	"iter"
	"strings"

	"github.com/lockd/lockd/internal/marker"
)

// Place lists the states whose keys start with a prefix.
var Place = marker.Place{Scheme: "example", Form: "example://[PREFIX]", List: list, Holding: holding}

// holding returns a prefix that lists the state with that lease name, or "" for a name of another backend.
func holding(name string) string {
	key, isOurs := strings.CutPrefix(name, "example/")
	if !isOurs {
		return ""
	}
	return key
}

func list(_ context.Context, prefix string, looked func(int)) iter.Seq2[marker.Entry, error] {
	return func(yield func(marker.Entry, error) bool) {
		keys := defaultService.keys()
		looked(len(keys))
		for _, key := range keys {
			if !strings.HasPrefix(key, prefix) {
				continue
			}
			more := yield(&marker.Marker{Cell: lockCell{defaultService, key}}, nil)
			if !more {
				return
			}
		}
	}
}

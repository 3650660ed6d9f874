package state

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/lockd/lockd/pkg/backend"
)

const (
	garbagePrefix = "garbage/" // BLOB: the blob is not, or no longer, a version
	pinPrefix     = "pinned/"  // BLOB: a pulse kept by someone who is slow to read or write the blob

	// garbageGrace is how long a blob is left alone without a pin.
	garbageGrace = time.Minute
	garbagePage  = 100
)

type garbage struct {
	Stored int64     `json:"stored"`
	After  time.Time `json:"after,omitzero"`
}

// pin keeps a blob from being collected until done is called. Work that ends well within the grace writes nothing.
func (s *Store) pin(ctx context.Context, blob string) (done func()) {
	ctx, cancel := context.WithCancel(ctx)
	go every(ctx, garbageGrace/4, func() {
		_, err := s.commit(ctx, backend.Txn{Puts: []backend.Put{{Key: pinPrefix + blob, TTL: garbageGrace}}})
		s.warn(ctx, "cannot protect state that is in transfer", err)
	})
	return cancel
}

func every(ctx context.Context, interval time.Duration, work func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			work()
		case <-ctx.Done():
			return
		}
	}
}

func (s *Store) warn(ctx context.Context, message string, err error) {
	if err != nil && ctx.Err() == nil {
		s.log.Warn(message, "error", err)
	}
}

// Collect deletes the chunks of failed writes and pruned versions, until ctx ends.
func (s *Store) Collect(ctx context.Context) {
	every(ctx, garbageGrace/2, func() { s.warn(ctx, "cannot collect unused state", s.collectDue(ctx)) })
}

func (s *Store) collectDue(ctx context.Context) error {
	for after := ""; ; {
		listCtx, cancel := context.WithTimeout(ctx, storeTimeout)
		marks, err := s.backend.List(listCtx, garbagePrefix, after, garbagePage)
		cancel()
		if err != nil {
			return err
		}
		for _, mark := range marks {
			g, err := decode[garbage](mark)
			if after = mark.Key; err == nil && time.Now().After(g.After) {
				err = s.collect(ctx, mark, g)
			}
			if err != nil {
				return err
			}
		}
		if len(marks) < garbagePage {
			return nil
		}
	}
}

// discard collects an upload that has failed, at once. If the upload became a version after all, its mark is gone.
func (s *Store) discard(ctx context.Context, markKey string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	marks, err := s.get(ctx, markKey)
	if err != nil || !marks[0].Exists() {
		return // the next collection gets whatever is left
	}
	g, err := decode[garbage](marks[0])
	if err == nil {
		err = s.collect(ctx, marks[0], g)
	}
	s.warn(ctx, "cannot discard a failed upload yet", err)
}

// collect first rewrites the mark. An upload adds to its blob and publishes it only while the mark is unchanged,
// so one of the two wins, and no version ever loses a chunk.
func (s *Store) collect(ctx context.Context, mark backend.Item, g garbage) error {
	blob := strings.TrimPrefix(mark.Key, garbagePrefix)
	_, err := s.commit(ctx, backend.Txn{
		If:   []backend.Condition{mark.Unchanged(), {Key: pinPrefix + blob}},
		Puts: []backend.Put{put(mark.Key, garbage{Stored: g.Stored})},
	})
	if errors.Is(err, backend.ErrConflict) {
		return nil
	}
	keys := []string{infoKey(blob)}
	for n := range chunksIn(g.Stored) {
		keys = append(keys, chunkKey(blob, n))
	}
	for batch := range slices.Chunk(append(keys, mark.Key), backend.MaxOperations) {
		if err == nil {
			_, err = s.commit(ctx, backend.Txn{Deletes: batch})
		}
	}
	return err
}

package lease

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/lockd/lockd/pkg/backend"
)

// format is the version of everything that lockd keeps in a store: this package's keys, and those of state.
const format = 1

type meta struct {
	Format int    `json:"format"`
	ID     string `json:"id"`
	// TokenFloor is set by a restore. Every token given since lies above it.
	TokenFloor uint64       `json:"token_floor,omitempty"`
	Restore    restorePhase `json:"restore,omitempty"`
}

func newMeta() meta { return meta{Format: format, ID: newID(time.Now())} }

// meta is zero for a new store. It refuses a store that is not lockd's, or is a newer lockd's.
func (m *Manager) meta(ctx context.Context) (found meta, item backend.Item, err error) {
	items, err := m.get(ctx, metaKey)
	if err != nil {
		return found, item, err
	}
	switch item = items[0]; {
	case !item.Exists():
	case json.Unmarshal(item.Value, &found) != nil || found.Format < 1:
		err = invalid("the store's key %q was not written by lockd: choose another prefix", metaKey)
	case found.Format > format:
		err = invalid("the store has format %d and this lockd reads up to %d: upgrade lockd", found.Format, format)
	}
	return found, item, err
}

var errHalfRestored = errors.New("a restore into the store is under way, or was interrupted; let it finish, or run `lockd restore` again")

// wholeMeta also refuses a store that is being restored.
func (m *Manager) wholeMeta(ctx context.Context) (meta, backend.Item, error) {
	found, item, err := m.meta(ctx)
	if err == nil && found.Restore != "" {
		err = errHalfRestored
	}
	return found, item, err
}

// admit readies a name that has had no grant in this store, and so may be waiting for a restore or come from one.
// Nothing of this may be remembered: a store can be lost, and restored, under a manager that goes on running.
func (m *Manager) admit(ctx context.Context, s *snapshot) error {
	if s.Token > 0 {
		return nil
	}
	found, item, err := m.wholeMeta(ctx)
	s.floor = max(s.floor, found.TokenFloor)
	s.unchanged = append(s.unchanged, item.Unchanged())
	if err == nil && s.Revision == 0 {
		return CheckNewName(s.name)
	}
	return err
}

// identify returns the store's id, and gives a new store one.
func identify(ctx context.Context, store backend.Store) (string, error) {
	for m := (&Manager{store: store}); ; {
		found, item, err := m.meta(ctx)
		if _, refused := errors.AsType[*InvalidError](err); err != nil && !refused {
			err = fmt.Errorf("reading the store: %w", err)
		}
		if err != nil || item.Exists() {
			return found.ID, err
		}
		first := backend.Put{Key: metaKey, Value: encode(newMeta())}
		_, err = store.Commit(ctx, backend.Txn{If: []backend.Condition{item.Unchanged()}, Puts: []backend.Put{first}})
		if err != nil && !errors.Is(err, backend.ErrConflict) {
			return "", fmt.Errorf("setting up the store: %w", err)
		}
	}
}

// stored is what this package keeps in a store.
type stored interface {
	meta | record | pastLease | Freezes | timelineEntry | indexState
}

func encode[T stored](value T) []byte {
	// Without HTML escapes, text takes hardly more room than its limit says.
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err) // these types always encode
	}
	return data.Bytes()
}

func decode[T stored](item backend.Item) (value T, err error) {
	if err := json.Unmarshal(item.Value, &value); err != nil {
		return value, fmt.Errorf("the store's key %q is damaged: %w", item.Key, err)
	}
	return value, nil
}

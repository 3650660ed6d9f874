// Package notify posts what goes wrong to the receivers that the configuration names, at least once.
//
// A notification is written to the store in the commit that causes it, and stays in that outbox until every receiver
// that wants it has taken it. Any daemon may deliver it. No lock ever waits for a receiver.
package notify

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/lockd/lockd/internal/config"
	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/lease"
)

const (
	// An entry's key is outbox/TIME/ID, so the oldest sorts first.
	outboxPrefix = "outbox/"
	// The key notifying/RECEIVER exists while a daemon is posting to that receiver. It expires if the daemon dies.
	claimPrefix = "notifying/"

	// The outbox drops its oldest entries beyond these.
	maxEntries = 1000
	maxAge     = 3 * 24 * time.Hour

	storeTimeout = 5 * time.Second
	// tick is how often the outbox looks for work that no change of the store announces: a retry, or a new receiver.
	tick = time.Second
)

// The results that [Options.Count] is told of.
const (
	Delivered = "delivered"
	Failed    = "failed"
	Dropped   = "dropped"
)

// Options configures an [Outbox].
type Options struct {
	Store backend.Store
	// Receivers returns those of the configuration in force.
	Receivers func() []config.Receiver
	Log       *slog.Logger
	// Count is told of each try, and of each entry that is dropped.
	Count func(result string)
	// Transport is nil for [http.DefaultTransport].
	Transport http.RoundTripper
}

// Outbox is one daemon's part in notifying.
type Outbox struct {
	Options
	changed chan struct{}

	mu sync.Mutex
	// entries caches the outbox by key, from a watch. It may lag, so an entry is read from the store before it is sent.
	entries map[string]entry
}

// entry is a notification as it is stored.
type entry struct {
	Message message `json:"message"`
	// DeliveredTo has the IDs of the receivers that have accepted it.
	DeliveredTo []string `json:"taken,omitempty"`
}

// New returns an outbox that delivers nothing until [Outbox.Run].
func New(options Options) *Outbox { return &Outbox{Options: options, changed: make(chan struct{}, 1)} }

// Entry returns the write that queues a notification of an event, if any receiver wants one.
// It serves as [lease.Options.Outbox].
func (o *Outbox) Entry(e lease.Event) (put backend.Put, wanted bool) {
	if len(o.receiversOf(e.Name)) == 0 {
		return put, false
	}
	m := messageOf(e)
	key := fmt.Sprintf("%s%016x/%s", outboxPrefix, e.At.UnixNano(), m.ID)
	return backend.Put{Key: key, Value: encode(entry{Message: m})}, true
}

func (o *Outbox) receiversOf(name string) (found []config.Receiver) {
	for _, r := range o.Receivers() {
		if r.Matches(name) {
			found = append(found, r)
		}
	}
	return found
}

func encode[T entry | message](value T) []byte {
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // these types always encode
	return data.Bytes()
}

// Run delivers until ctx ends. It leaves the store alone until the configuration has a receiver.
func (o *Outbox) Run(ctx context.Context) {
	for len(o.Receivers()) == 0 {
		pause(ctx, tick)
		if ctx.Err() != nil {
			return
		}
	}
	var background sync.WaitGroup
	defer background.Wait()
	background.Go(func() { o.watch(ctx) })
	senders := map[string]*sender{}
	for ctx.Err() == nil {
		o.trim(ctx)
		for _, r := range o.Receivers() {
			id := idOf(r)
			if senders[id] == nil {
				senders[id] = &sender{Outbox: o, id: id}
			}
			s := senders[id]
			wasIdle := s.busy.CompareAndSwap(false, true)
			if wasIdle {
				background.Go(func() { s.work(ctx, r) })
			}
		}
		select {
		case <-o.changed:
		case <-time.After(tick):
		case <-ctx.Done():
		}
	}
}

// watch keeps the cache of entries up to date until ctx ends.
func (o *Outbox) watch(ctx context.Context) {
	for ctx.Err() == nil {
		first := true // a watch starts with all that there is
		// The error is not logged here, since the lease manager logs the loss of the store.
		_ = o.Store.Watch(ctx, outboxPrefix, func(items []backend.Item) {
			o.updateCache(items, first)
			first = false
		})
		pause(ctx, tick)
	}
}

func (o *Outbox) updateCache(items []backend.Item, replaceAll bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if replaceAll {
		o.entries = map[string]entry{}
	}
	for _, item := range items {
		delete(o.entries, item.Key)
		if item.Exists() {
			o.entries[item.Key] = decode(item)
		}
	}
	select {
	case o.changed <- struct{}{}:
	default:
	}
}

// decode returns the zero entry for a damaged one, which [Outbox.trim] then drops as too old.
func decode(item backend.Item) (e entry) {
	err := json.Unmarshal(item.Value, &e)
	if err != nil {
		return entry{}
	}
	return e
}

// keysWhere returns the keys of the cached entries that are wanted, oldest first. fromNewest is 1 for the newest entry.
func (o *Outbox) keysWhere(wanted func(fromNewest int, e entry) bool) (keys []string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	all := slices.Sorted(maps.Keys(o.entries))
	for i, key := range all {
		if wanted(len(all)-i, o.entries[key]) {
			keys = append(keys, key)
		}
	}
	return keys
}

// trim keeps the outbox within its bounds.
func (o *Outbox) trim(ctx context.Context) {
	excess := o.keysWhere(func(fromNewest int, e entry) bool {
		return fromNewest > maxEntries || time.Since(e.Message.At) > maxAge
	})
	for keys := range slices.Chunk(excess, backend.MaxOperations) {
		err := o.commit(ctx, backend.Txn{Deletes: keys})
		if err != nil {
			return
		}
		gone := make([]backend.Item, len(keys))
		for i, key := range keys {
			gone[i].Key = key
			o.Count(Dropped)
		}
		o.updateCache(gone, false)
		o.Log.Error("dropped notifications that a receiver has not taken: the outbox is full, or they are too old",
			"count", len(keys))
	}
}

func (o *Outbox) commit(ctx context.Context, txn backend.Txn) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	_, err := o.Store.Commit(ctx, txn)
	return err
}

// pause waits for d, or until ctx ends.
func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

package lease

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/lease/internal/background"
	"github.com/lockd/lockd/pkg/lease/internal/storekey"
	"github.com/lockd/lockd/pkg/lease/internal/sweeper"
)

// watcher keeps a daemon's one watch on the store, and a summary of the names that are in use. It wakes subscribers,
// tells the monitor of new holders, and sends a name to the sweeper when a pulse lapses or a deadline comes.
//
// A watch may lag, so the summary only says when to read a name. No lease is granted or ended on it.
type watcher struct {
	store       backend.Store
	cache       *recordCache
	subscribers *subscribers
	monitor     *monitor
	sweeper     *sweeper.Sweeper
	log         *slog.Logger
	daemonID    string

	mu    sync.Mutex
	names map[string]*watchedName
	// pulses is the keys of the pulses that exist.
	pulses map[string]bool
	// nameBySecret gives the name that each holder's secret holds.
	nameBySecret map[secretHash]string
	// holders and waiters are totals over all names.
	holders, waiters int
	// broken is set from the failure of a watch until the next one has started.
	broken bool
}

// watchedName is the summary of one active record.
type watchedName struct {
	revision         uint64
	holders, waiters int
	// pulseKeys is the pulses that keep its holders and waiters alive.
	pulseKeys []string
	secrets   []secretHash
	// timer is set if the record has a deadline.
	timer *time.Timer
}

// run watches the store until ctx is cancelled, and starts a new watch whenever one fails.
func (w *watcher) run(ctx context.Context) {
	const firstDelay, maxDelay = background.RetryPause, 4 * background.RetryPause
	delay := firstDelay
	for {
		started, err := w.watch(ctx)
		w.setBroken()
		w.cache.clear()
		if started {
			delay = firstDelay
		}
		// Only the first failure in a row is logged.
		if ctx.Err() == nil && delay == firstDelay {
			w.log.Warn("lost sight of the store; trying again", "error", err)
		}
		if !background.Sleep(ctx, delay) {
			return
		}
		delay = min(2*delay, maxDelay)
	}
}

// watch runs one watch until it fails. started reports whether it got as far as delivering the existing keys.
func (w *watcher) watch(ctx context.Context) (started bool, err error) {
	err = w.store.Watch(ctx, storekey.LivePrefix, func(items []backend.Item) {
		if started {
			w.apply(items)
			return
		}
		started = true
		w.reset()
		w.apply(items)
		w.subscribers.wakeAll()
	})
	return started, err
}

// apply takes in one or more whole commits. It looks for missing pulses only after all items, so that a release,
// which deletes a pulse together with its holder, does not look like a lapse.
func (w *watcher) apply(items []backend.Item) {
	w.mu.Lock()
	defer w.mu.Unlock()
	var affected []string
	for _, item := range items {
		name, isRecord := strings.CutPrefix(item.Key, storekey.ActivePrefix)
		switch {
		case isRecord:
			w.applyRecord(name, item)
			affected = append(affected, name)
		case item.Exists():
			w.pulses[item.Key] = true
		default:
			delete(w.pulses, item.Key)
			affected = append(affected, w.namesThatMayNeed(item.Key)...)
		}
	}
	for _, name := range affected {
		if w.lacksPulse(name) {
			w.sweeper.Add(name)
		}
	}
}

// applyRecord needs w.mu.
func (w *watcher) applyRecord(name string, item backend.Item) {
	w.forget(name)
	if !item.Exists() {
		w.subscribers.notify(name, &record{})
		return
	}
	r, err := w.cache.decode(name, item)
	if err != nil {
		w.log.Error("cannot read a lock", "name", name, "error", err)
		return
	}
	summary := &watchedName{
		revision:  r.Revision,
		holders:   len(r.Holders),
		waiters:   len(r.Queue),
		pulseKeys: r.pulseKeys(name, w.daemonID),
	}
	w.names[name] = summary
	w.holders += summary.holders
	w.waiters += summary.waiters
	for _, h := range r.Holders {
		summary.secrets = append(summary.secrets, h.Secret)
		w.nameBySecret[h.Secret] = name
	}
	deadline := r.nextDeadline()
	if !deadline.IsZero() {
		w.sweepAt(deadline, name, summary)
	}
	w.subscribers.notify(name, &r.record)
	w.monitor.watchProcesses(name, &r.record)
}

// namesThatMayNeed returns the name of a lease's pulse, or for a daemon's pulse all names that have waiters.
// It needs w.mu.
func (w *watcher) namesThatMayNeed(pulseKey string) (names []string) {
	name, isLeasePulse := storekey.NameOfLeasePulse(pulseKey)
	if isLeasePulse {
		return []string{name}
	}
	for name, summary := range w.names {
		if summary.waiters > 0 {
			names = append(names, name)
		}
	}
	return names
}

// lacksPulse needs w.mu.
func (w *watcher) lacksPulse(name string) bool {
	summary := w.names[name]
	return summary != nil && slices.ContainsFunc(summary.pulseKeys, func(key string) bool { return !w.pulses[key] })
}

// sweepAt sweeps a name at a deadline, unless its record changes first. It checks the wall clock every minute,
// because timers stand still while a machine sleeps. It needs w.mu.
func (w *watcher) sweepAt(deadline time.Time, name string, summary *watchedName) {
	summary.timer = time.AfterFunc(min(time.Until(deadline), time.Minute), func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.names[name] != summary {
			return
		}
		if time.Now().Before(deadline) {
			w.sweepAt(deadline, name, summary)
			return
		}
		w.sweeper.Add(name)
	})
}

// forget needs w.mu.
func (w *watcher) forget(name string) {
	summary := w.names[name]
	if summary == nil {
		return
	}
	if summary.timer != nil {
		summary.timer.Stop()
	}
	w.holders -= summary.holders
	w.waiters -= summary.waiters
	for _, secret := range summary.secrets {
		delete(w.nameBySecret, secret)
	}
	delete(w.names, name)
}

// reset empties the summary and stops its timers.
func (w *watcher) reset() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for name := range w.names {
		w.forget(name)
	}
	w.names = map[string]*watchedName{}
	w.pulses = map[string]bool{}
	w.nameBySecret = map[secretHash]string{}
	w.broken = false
}

func (w *watcher) setBroken() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.broken = true
}

func (w *watcher) counts() (holders, waiters int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.holders, w.waiters
}

// showsRevision reports whether the watch works, and last showed the name in use at that revision.
func (w *watcher) showsRevision(name string, revision uint64) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	summary := w.names[name]
	return !w.broken && summary != nil && summary.revision == revision
}

// nameHeldBy returns the name on which secret was last seen to hold a lease, or "".
func (w *watcher) nameHeldBy(secret secretHash) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.nameBySecret[secret]
}

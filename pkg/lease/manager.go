package lease

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lockd/lockd/pkg/backend"
)

// Options configures a [Manager]. The zero value works.
type Options struct {
	// Policy returns the rules for a name. Nil means [DefaultPolicy] for all.
	Policy func(name string) Policy
	// Processes is nil if no process can be watched.
	Processes Processes
	// Log is told of grants, endings and faults in the background. Nil discards them.
	Log *slog.Logger
	// OnEnd and OnRenew, if set, are told of each ending that this manager commits and each renewal that it tries.
	OnEnd   func(Ended)
	OnRenew func(error)
	// Outbox, if set, may turn an event into a key of up to 8 KiB, which is written in the commit that causes the
	// event. That commit may fail, so it must do nothing else.
	Outbox func(Event) (put backend.Put, wanted bool)
	// ClockTokens makes every token larger than the time of its grant in Unix microseconds, so that tokens keep
	// rising when the store is put back to a snapshot of its own.
	ClockTokens bool
}

// Manager applies the lease rules to a store. Any number of managers may share one; none leads.
//
// Its methods return [*InvalidError], [*HeldError], [*GoneError] or [ErrCrowded] when a rule says no.
// Any other error is the store's, and the call may have taken effect: repeat it with the same secret.
type Manager struct {
	store   backend.Store
	options Options
	storeID string
	id      string
	calls   atomic.Uint64
	opened  time.Time

	turns     turns
	memo      memo
	listeners listeners
	mirror    mirror
	sweeps    sweeps
	presence  presence
	guards    sync.Map // of guardKey
	freezes   atomic.Pointer[storedFreezes]
	indexer   indexer

	life       context.Context
	stop       context.CancelFunc
	spawning   sync.Mutex
	background sync.WaitGroup
}

// Open starts a manager on store, which stays the caller's to close. It refuses a store of a newer format.
func Open(ctx context.Context, store backend.Store, options Options) (*Manager, error) {
	storeID, err := identify(ctx, store)
	if err != nil {
		return nil, err
	}
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	if options.Policy == nil {
		options.Policy = func(string) Policy { return DefaultPolicy() }
	}
	m := &Manager{store: store, options: options, storeID: storeID, id: rand.Text()[:12], opened: time.Now().UTC()}
	m.life, m.stop = context.WithCancel(context.WithoutCancel(ctx))
	m.spawn(m.follow)
	m.spawn(m.stayPresent)
	return m, nil
}

// Close stops the manager's work in the background. It releases nothing.
func (m *Manager) Close() {
	m.spawning.Lock()
	m.stop()
	m.spawning.Unlock()
	m.background.Wait()
	m.mirror.reset()
}

// StoreID is the same for all managers that share a store, and so grant the same leases.
func (m *Manager) StoreID() string { return m.storeID }

// Policy returns the rules in force for a name.
func (m *Manager) Policy(name string) (Policy, error) {
	return m.options.Policy(name), CheckName(name)
}

// Ready returns an error unless the store answers, and is not being restored.
func (m *Manager) Ready(ctx context.Context) error {
	_, _, err := m.wholeMeta(ctx)
	return err
}

func (m *Manager) spawn(work func()) {
	m.spawning.Lock()
	defer m.spawning.Unlock()
	if m.life.Err() == nil {
		m.background.Go(work)
	}
}

// pause reports whether d passed before ctx ended.
func pause(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}

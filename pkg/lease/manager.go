package lease

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"time"

	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/lease/internal/background"
	"github.com/lockd/lockd/pkg/lease/internal/daemonpulse"
	"github.com/lockd/lockd/pkg/lease/internal/sweeper"
)

// Options configures a [Manager]. The zero value works.
type Options struct {
	// Policy returns the rules for a name. Nil means [DefaultPolicy] for all.
	Policy func(name string) Policy
	// Processes is nil if no process can be watched.
	Processes Processes
	// Log receives grants, endings and the errors of background work. Nil discards them.
	Log *slog.Logger
	// OnEnd and OnRenew, if set, are called for each ending that this manager commits and each renewal that it tries.
	OnEnd   func(Ended)
	OnRenew func(error)
	// Outbox, if set, may turn an event into a key of up to 8 KiB, which is written in the commit that causes the
	// event. That commit may fail, so Outbox must have no other effect.
	Outbox func(Event) (put backend.Put, wanted bool)
	// ClockTokens makes every token larger than the time of its grant in Unix microseconds, so that tokens keep
	// rising when the store is rolled back to one of its own snapshots.
	ClockTokens bool
}

// Manager applies the lease rules to a store. Any number of managers may share one; none leads.
//
// Its methods return [*InvalidError], [*HeldError], [*GoneError] or [ErrCrowded] when a rule says no.
// Any other error is the store's, and the call may have taken effect: repeat it with the same secret.
type Manager struct {
	store   backend.Store
	storeID string
	policy  func(name string) Policy
	group   *background.Group

	queries       *queries
	watcher       *watcher
	terraform     *terraform
	fence         *fence
	interventions *interventions
	queue         *queue
	renewer       *renewer
	freezes       *freezes
}

// Open starts a manager on store, which stays the caller's to close. It refuses a store of a newer format.
func Open(ctx context.Context, store backend.Store, options Options) (*Manager, error) {
	storeID, err := ensureMeta(ctx, store)
	if err != nil {
		return nil, err
	}
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	if options.Policy == nil {
		options.Policy = func(string) Policy { return DefaultPolicy() }
	}
	m := assemble(store, options, background.NewGroup(ctx))
	m.storeID = storeID
	m.group.Go(m.watcher.run)
	m.group.Go(m.queue.pulse.KeepAlive)
	return m, nil
}

// assemble builds the parts from the bottom up, so each is given only parts that are built before it.
func assemble(rawStore backend.Store, options Options, group *background.Group) *Manager {
	store := withStoreTimeout(rawStore)
	daemonID := rand.Text()[:12]
	probe := processProbe{options.Processes}
	log := options.Log

	freezes := &freezes{store: store, log: log}
	cache := newRecordCache()
	reader := &reader{
		store:       store,
		cache:       cache,
		freezes:     freezes,
		policy:      options.Policy,
		clockTokens: options.ClockTokens,
		daemon:      localDaemon{id: daemonID, startedAt: time.Now().UTC(), probe: probe},
	}
	history := &history{store: store, group: group}
	indexer := &indexer{store: store, reader: reader, group: group, log: log}
	reporter := &reporter{ctx: group.Context(), logger: log, onEnd: options.OnEnd}
	subscribers := &subscribers{}
	committer := &committer{
		store:       store,
		reader:      reader,
		cache:       cache,
		history:     history,
		subscribers: subscribers,
		reporter:    reporter,
		outbox:      options.Outbox,
	}
	renewer := &renewer{
		store:     store,
		reader:    reader,
		committer: committer,
		history:   history,
		probe:     probe,
		onRenew:   options.OnRenew,
	}
	queue := &queue{
		committer:   committer,
		renewer:     renewer,
		history:     history,
		subscribers: subscribers,
		pulse:       daemonpulse.New(store, daemonID, log),
		group:       group,
		daemonID:    daemonID,
	}
	monitor := &monitor{
		store:       store,
		rawStore:    rawStore,
		committer:   committer,
		renewer:     renewer,
		history:     history,
		subscribers: subscribers,
		reporter:    reporter,
		processes:   options.Processes,
		probe:       probe,
		policy:      options.Policy,
		group:       group,
	}
	committer.afterCommit = monitor.watchProcesses
	watcher := &watcher{
		store:       store,
		cache:       cache,
		subscribers: subscribers,
		monitor:     monitor,
		sweeper:     sweeper.New(committer.sweep, group, log),
		log:         log,
		daemonID:    daemonID,
	}
	return &Manager{
		store:  store,
		policy: options.Policy,
		group:  group,
		queries: &queries{
			store:       store,
			reader:      reader,
			committer:   committer,
			history:     history,
			indexer:     indexer,
			watcher:     watcher,
			subscribers: subscribers,
		},
		watcher:       watcher,
		terraform:     &terraform{reader: reader, committer: committer, history: history, queue: queue},
		fence:         &fence{reader: reader, committer: committer, history: history},
		interventions: &interventions{committer: committer, history: history},
		queue:         queue,
		renewer:       renewer,
		freezes:       freezes,
	}
}

// Close stops the manager's work in the background. It releases nothing.
func (m *Manager) Close() {
	m.group.Stop()
	m.watcher.reset()
}

// StoreID is the same for all managers that share a store, and so grant the same leases.
func (m *Manager) StoreID() string { return m.storeID }

// Policy returns the rules in force for a name.
func (m *Manager) Policy(name string) (Policy, error) {
	return m.policy(name), CheckName(name)
}

// Ready returns an error unless the store answers, and is not being restored.
func (m *Manager) Ready(ctx context.Context) error {
	_, _, err := readUsableMeta(ctx, m.store)
	return err
}

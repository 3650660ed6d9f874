package azurerm

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"sync"
	"testing"
	"time"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/leaser"
	"github.com/lockd/lockd/internal/marker"
)

// skew is how far Azure's clock is from the machine's.
const skew = -7*time.Hour + 300*time.Millisecond

// model is one blob, by the tables of "Lease Blob" in Azure's documentation.
type model struct {
	t  *testing.T
	mu sync.Mutex

	version  int
	metadata metadata
	modified time.Time
	leaseID  string
	// ttl is zero for an infinite lease.
	ttl     time.Duration
	expires time.Time
	broken  bool
}

func newModel(t *testing.T) *model {
	return &model{t: t, metadata: metadata{"team": "a"}, modified: time.Now().Add(-time.Hour)}
}

func (m *model) state() leaseState {
	switch {
	case m.broken:
		return "broken"
	case m.leaseID == "":
		return "available"
	case m.ttl > 0 && !time.Now().Before(m.expires):
		return expired
	}
	return leased
}

func (m *model) properties() properties {
	m.mu.Lock()
	defer m.mu.Unlock()
	azureTime := func(t time.Time) time.Time { return t.Add(skew).Truncate(time.Second) }
	return properties{
		etag: fmt.Sprint(m.version), state: m.state(), finite: m.state() == leased && m.ttl > 0,
		metadata: maps.Clone(m.metadata), modified: azureTime(m.modified), now: azureTime(time.Now()),
	}
}

// change runs one call. An empty etag is no condition.
func (m *model) change(etag string, call func() error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if etag != "" && etag != fmt.Sprint(m.version) {
		return cell.ErrChanged
	}
	return call()
}

func (m *model) write(content metadata, leaseID string) error {
	isLeased := m.state() == leased
	if (isLeased && leaseID != m.leaseID) || (!isLeased && leaseID != "") {
		return errOtherLease
	}
	if !isLeased {
		m.leaseID, m.broken = "", false
	}
	m.metadata, m.modified = maps.Clone(content), time.Now()
	m.version++
	return nil
}

func (m *model) acquire(leaseID string, ttl time.Duration) error {
	if m.state() == leased && leaseID != m.leaseID {
		return errOtherLease
	}
	m.leaseID, m.ttl, m.expires, m.broken = leaseID, ttl, time.Now().Add(ttl), false
	return nil
}

func (m *model) release(leaseID string) error {
	if leaseID != m.leaseID {
		return errOtherLease
	}
	m.leaseID, m.broken = "", false
	return nil
}

// tool is a Terraform with one lock ID.
type tool struct {
	*model
	id string
}

func (t tool) lock() error {
	err := t.change("", func() error { return t.acquire(t.id, 0) })
	if err != nil {
		return err
	}
	info, _ := json.Marshal(marker.Info{ID: t.id, Who: "me@here", Operation: "OperationTypeApply", Created: time.Now()})
	return t.rewrite(func(m metadata) { m.set(lockKey, info) })
}

func (t tool) rewrite(change func(metadata)) error {
	content := t.properties().metadata
	change(content)
	return t.change("", func() error { return t.write(content, t.id) })
}

func (t tool) save() error { return t.rewrite(func(metadata) {}) }

func (t tool) unlock() error {
	err := t.rewrite(func(m metadata) { delete(m, lockKey) })
	if err != nil {
		return err
	}
	return t.change("", func() error { return t.release(t.id) })
}

var errNetwork = errors.New("no answer")

// route is one run's way to the blob. It fails the test if that run takes a lease, or touches one that is not its own.
type route struct {
	*model
	toolID string
	// fate, if set, says how late a call lands, and whether its caller gets no answer. It lands never if late < 0.
	fate func() (late time.Duration, unanswered bool)
	// pending counts the calls that have yet to land.
	pending *sync.WaitGroup

	mu   sync.Mutex
	down error
}

func (r *route) setDown(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.down = err
}

func (r *route) call(ctx context.Context, land func() error) error {
	r.mu.Lock()
	down := r.down
	r.mu.Unlock()
	switch {
	case down != nil:
		return down
	case r.fate == nil:
		return land()
	}
	late, unanswered := r.fate()
	answer := make(chan error, 1)
	r.pending.Go(func() {
		if late >= 0 {
			time.Sleep(late)
			answer <- land()
		}
	})
	if unanswered {
		return errNetwork
	}
	select {
	case err := <-answer:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (r *route) onLease(ctx context.Context, etag, leaseID string, call func() error) error {
	if leaseID != "" && leaseID != r.toolID {
		r.t.Errorf("the run of %s used the lease %s", r.toolID, leaseID)
	}
	return r.call(ctx, func() error { return r.change(etag, call) })
}

func (r *route) read(ctx context.Context) (properties, error) {
	found := make(chan properties, 1)
	err := r.call(ctx, func() error {
		found <- r.properties()
		return nil
	})
	if err != nil {
		return properties{}, err
	}
	return <-found, nil
}

func (r *route) write(ctx context.Context, p properties, leaseID string) error {
	content := maps.Clone(p.metadata)
	return r.onLease(ctx, p.etag, leaseID, func() error { return r.model.write(content, leaseID) })
}

func (r *route) shorten(ctx context.Context, p properties, leaseID string, ttl time.Duration) error {
	return r.onLease(ctx, p.etag, leaseID, func() error {
		if r.leaseID == "" {
			r.t.Errorf("the run of %s locked the state again after its tool had unlocked", r.toolID)
		}
		return r.acquire(leaseID, ttl)
	})
}

func (r *route) renew(ctx context.Context, p properties, leaseID string) error {
	return r.onLease(ctx, p.etag, leaseID, func() error {
		if leaseID != r.leaseID || r.broken {
			return errOtherLease
		}
		return r.acquire(leaseID, r.ttl)
	})
}

func (r *route) release(ctx context.Context, leaseID string) error {
	return r.onLease(ctx, "", leaseID, func() error { return r.model.release(leaseID) })
}

// run is one `lockd run` and its tool.
type run struct {
	tool    tool
	route   *route
	lock    *lock
	holder  leaser.Holder
	session leaser.Session
	said    chan string
}

func (m *model) newRun(name string) *run {
	r := &run{tool: tool{m, "lock of " + name}, said: make(chan string, 10)}
	r.route = &route{model: m, toolID: r.tool.id}
	r.lock = &lock{name: "azurerm/a/c/k", address: "azurerm://a/c/k", blob: r.route}
	r.lock.owns = func(child marker.Child, info marker.Info) bool { return child.PID != 0 && info.ID == r.tool.id }
	r.holder = leaser.Holder{ID: name, Who: name + "@ci", Operation: "apply", TTL: minTTL}
	r.holder.Say = func(format string, args ...any) { r.said <- fmt.Sprintf(format, args...) }
	return r
}

func (r *run) take() error {
	var err error
	r.session, err = r.lock.Take(r.tool.t.Context(), r.holder)
	if err == nil {
		r.session.Started(1)
		r.tool.t.Cleanup(r.die)
	}
	return err
}

// die stops lockd with no word to Azure.
func (r *run) die() {
	s := r.session.(*session)
	s.stop()
	<-s.stopped
}

func (r *run) release(ending leaser.Ending) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	return r.session.Release(ctx, ending)
}

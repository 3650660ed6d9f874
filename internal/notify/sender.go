package notify

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/lockd/lockd/internal/config"
	"github.com/lockd/lockd/pkg/backend"
)

const (
	// claimTTL is how long a daemon that dies while it posts delays the others. It outlasts one post.
	claimTTL = postTimeout + 2*time.Second
	// The pause after a failure doubles from the first of these to the second.
	firstBackoff, longestBackoff = time.Second, time.Minute
)

// idOf names a receiver in the store, where its URL must not be.
func idOf(r config.Receiver) string {
	sum := sha256.Sum256([]byte(r.URL))
	return hex.EncodeToString(sum[:8])
}

// sender posts to one receiver, so that a slow one delays no other.
type sender struct {
	*Outbox
	id string
	// busy is set while [sender.work] runs. Only that goroutine uses the fields below.
	busy    atomic.Bool
	backoff time.Duration
	retryAt time.Time
	// rejected is the last key whose content the receiver refused. Later ones go first, so that it blocks none.
	rejected string
}

// work posts what is due, until something fails.
func (s *sender) work(ctx context.Context, r config.Receiver) {
	defer s.busy.Store(false)
	if time.Now().Before(s.retryAt) {
		return
	}
	due := s.keysWhere(func(_ int, e entry) bool { return s.wants(r, e) })
	if len(due) == 0 {
		return
	}
	err := s.claim(ctx)
	if err != nil {
		return
	}
	afterRejected, _ := slices.BinarySearch(due, s.rejected+"\x00")
	for _, key := range slices.Concat(due[afterRejected:], due[:afterRejected]) {
		err = s.renewClaim(ctx)
		if err != nil {
			return // the claim may be another daemon's by now, so it is not deleted
		}
		err = s.deliver(ctx, r, key)
		if err != nil {
			break
		}
	}
	_ = s.commit(context.WithoutCancel(ctx), backend.Txn{Deletes: []string{claimPrefix + s.id}}) // or else it expires
}

func (s *sender) wants(r config.Receiver, e entry) bool {
	return e.Message.Name != "" && r.Matches(e.Message.Name) && !slices.Contains(e.DeliveredTo, s.id)
}

// claim keeps other daemons from posting to the receiver. It only avoids duplicates: nothing is lost if two do post.
func (s *sender) claim(ctx context.Context) error {
	key := claimPrefix + s.id
	claim := backend.Put{Key: key, TTL: claimTTL}
	return s.commit(ctx, backend.Txn{If: []backend.Condition{{Key: key}}, Puts: []backend.Put{claim}})
}

func (s *sender) renewClaim(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	return s.Store.Renew(ctx, claimPrefix+s.id)
}

func (s *sender) deliver(ctx context.Context, r config.Receiver, key string) error {
	item, err := s.get(ctx, key)
	e := decode(item)
	if err != nil || !s.wants(r, e) {
		return err
	}
	err = post(ctx, s.Transport, r, e.Message)
	if err != nil && ctx.Err() == nil {
		s.backOff(r, key, err)
	}
	if err != nil {
		return err
	}
	s.backoff = 0
	s.Count(Delivered)
	return s.markDelivered(context.WithoutCancel(ctx), key)
}

func (s *sender) backOff(r config.Receiver, key string, cause error) {
	s.backoff = min(max(2*s.backoff, firstBackoff), longestBackoff)
	s.retryAt = time.Now().Add(s.backoff)
	if errors.Is(cause, errRejected) {
		s.rejected = key
	}
	s.Count(Failed)
	s.Log.Warn("a notification was not delivered; trying again",
		"receiver", r.Source, "in", s.backoff.String(), "error", cause)
}

// markDelivered records that the receiver has accepted an entry, or deletes the entry if no other receiver wants it.
func (s *sender) markDelivered(ctx context.Context, key string) error {
	for {
		item, err := s.get(ctx, key)
		if err != nil || !item.Exists() {
			return err
		}
		e := decode(item)
		e.DeliveredTo = append(e.DeliveredTo, s.id)
		lacksIt := func(r config.Receiver) bool { return !slices.Contains(e.DeliveredTo, idOf(r)) }
		txn := backend.Txn{If: []backend.Condition{item.Unchanged()}}
		if slices.ContainsFunc(s.receiversOf(e.Message.Name), lacksIt) {
			txn.Puts = []backend.Put{{Key: key, Value: encode(e)}}
		} else {
			txn.Deletes = []string{key}
		}
		err = s.commit(ctx, txn)
		if !errors.Is(err, backend.ErrConflict) {
			return err
		}
	}
}

func (s *sender) get(ctx context.Context, key string) (backend.Item, error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	items, err := s.Store.Get(ctx, key)
	if err != nil {
		return backend.Item{}, err
	}
	return items[0], nil
}

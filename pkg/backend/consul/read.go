package consul

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/hashicorp/consul/api"

	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/backend/internal/remote"
)

func (s *store) Get(ctx context.Context, keys ...string) ([]backend.Item, error) {
	err := remote.CheckGet(keys)
	if err != nil {
		return nil, err
	}
	entries, err := s.fetch(ctx, keys...)
	if err != nil {
		return nil, err
	}
	return itemsOf(keys, entries), nil
}

func itemsOf(keys []string, entries map[string]entry) []backend.Item {
	items := make([]backend.Item, len(keys))
	for i, key := range keys {
		items[i] = entries[key].item(key)
	}
	return items
}

// fetch reads up to [backend.MaxOperations] keys as of one moment.
func (s *store) fetch(ctx context.Context, keys ...string) (map[string]entry, error) {
	if len(keys) == 0 {
		return nil, ctx.Err()
	}
	// The reads come first, so they are all in one transaction even if the checks need another.
	ops := make([]api.KVTxnOp, 2*len(keys))
	for i, key := range keys {
		ops[i] = api.KVTxnOp{Verb: api.KVGetTree, Key: s.names.encode(key)}
		ops[len(keys)+i] = s.names.accessCheck(key)
	}
	entries, err := s.read(ctx, ops...)
	if err != nil {
		return nil, err
	}
	for _, key := range keys {
		s.remember(key, entries[key])
	}
	return entries, nil
}

func (s *store) read(ctx context.Context, ops ...api.KVTxnOp) (map[string]entry, error) {
	pairs, err := remote.Retry(ctx, s.pool, func(ctx context.Context, a *agent) (api.KVPairs, error) {
		return a.calls.read(ctx, ops)
	})
	return s.names.entries(pairs), err
}

func (c client) read(ctx context.Context, ops []api.KVTxnOp) (pairs api.KVPairs, err error) {
	for part := range slices.Chunk(ops, maxTxnOps) {
		o, err := c.txn(ctx, part)
		if err != nil {
			return nil, err
		}
		if len(o.stale) > 0 {
			name := part[o.stale[0]].Key
			return nil, fmt.Errorf("a read failed at %q, which lockd never writes: delete that key", name)
		}
		pairs = append(pairs, o.pairs...)
	}
	return pairs, nil
}

// List reads names first and then the values of one page, since Consul cannot page and values may be large.
func (s *store) List(ctx context.Context, prefix, after string, limit int) ([]backend.Item, error) {
	keys, err := remote.Retry(ctx, s.pool, func(ctx context.Context, a *agent) ([]string, error) {
		return a.calls.keys(ctx, prefix)
	})
	if err != nil || len(keys) == 0 || limit <= 0 {
		return nil, err
	}
	if len(keys) <= limit && after < keys[0] {
		// Everything fits on this page, so one transaction reads it as of one moment.
		entries, err := s.read(ctx, s.names.treeOps(prefix)...)
		keys = above(after, slices.Sorted(maps.Keys(entries)))
		return itemsOf(keys[:min(limit, len(keys))], entries), err
	}
	var items []backend.Item
	keys = above(after, keys)
	for len(keys) > 0 && len(items) < limit {
		n := min(len(keys), limit-len(items), maxTxnOps/2)
		part, err := s.Get(ctx, keys[:n]...)
		if err != nil {
			return nil, err
		}
		items = append(items, slices.DeleteFunc(part, func(item backend.Item) bool { return !item.Exists() })...)
		keys = keys[n:]
	}
	return items, nil
}

// treeOps reads all that is under a prefix, and fails if the token may not.
func (n names) treeOps(prefix string) []api.KVTxnOp {
	return []api.KVTxnOp{{Verb: api.KVGetTree, Key: n.encodePrefix(prefix)}, n.accessCheck(prefix)}
}

func above(after string, sorted []string) []string {
	first, _ := slices.BinarySearch(sorted, after+"\x00")
	return sorted[first:]
}

// keys returns the keys under prefix in byte order, which is not the order of their names in Consul.
func (c client) keys(ctx context.Context, prefix string) (keys []string, err error) {
	if c.listsByTxn.Load() {
		pairs, err := c.readTree(ctx, prefix)
		return slices.Sorted(maps.Keys(c.names.entries(pairs))), err
	}
	listed, meta, err := c.KV().Keys(c.names.encodePrefix(prefix), "", consistentQuery(ctx))
	if isInvalidKeyName(err) {
		c.listsByTxn.Store(true)
		return c.keys(ctx, prefix)
	}
	if err != nil {
		return nil, err
	}
	for _, name := range listed {
		key, ok := c.names.decode(name)
		if ok {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys, c.checkListing(ctx, prefix, len(listed), meta)
}

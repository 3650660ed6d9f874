package consul

import (
	"context"
	"strings"

	"github.com/hashicorp/consul/api"
)

// Consul 1.21.5 refuses a URL under /v1/kv/ that has "@", "~" or most other punctuation, and every key of a store
// has some. It does not check the keys in a transaction. So against such an agent, listings go through transactions,
// and the stored keys stay as they are.

// isInvalidKeyName reports whether err is that refusal.
func isInvalidKeyName(err error) bool {
	return err != nil && strings.Contains(err.Error(), "invalid key name")
}

// readTree reads all that is under a prefix, as of one moment.
func (c client) readTree(ctx context.Context, prefix string) (api.KVPairs, error) {
	return c.read(ctx, c.names.treeOps(prefix))
}

// awaitAnyChange waits a while for any key of the store to change after index, and returns the index now.
// It lists the one folder above the store's keys, whose name is plain.
func (c client) awaitAnyChange(ctx context.Context, index uint64) (uint64, error) {
	query := consistentQuery(ctx)
	query.WaitIndex, query.WaitTime = index, maxQueryWait
	_, meta, err := c.KV().Keys(strings.TrimSuffix(c.names.root, "@/"), "/", query)
	if err != nil {
		return 0, err
	}
	return max(1, meta.LastIndex), nil
}

// snapshotByTxn is [agent.snapshot] for such an agent. It takes the index before it reads, so that a change after the
// read ends the next wait.
func (a *agent) snapshotByTxn(ctx context.Context, prefix string, index uint64) (snapshot, error) {
	index, err := a.watches.awaitAnyChange(ctx, index)
	if err != nil {
		return snapshot{}, err
	}
	pairs, err := a.watches.readTree(ctx, prefix)
	return snapshot{a, a.watches.names.entries(pairs), index}, err
}

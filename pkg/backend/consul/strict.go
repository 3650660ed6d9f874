package consul

import (
	"context"
	"strings"

	"github.com/hashicorp/consul/api"
)

// Consul 1.21.5 refuses a URL under /v1/kv/ that has "@", "~" or most other punctuation, and every key of a store
// has some. It does not check the keys in a transaction. So against such an agent, listings go through transactions,
// and the stored keys stay as they are.

// refusesName reports whether err is that refusal.
func refusesName(err error) bool {
	return err != nil && strings.Contains(err.Error(), "invalid key name")
}

// tree reads all that is under a prefix, as of one moment.
func (c client) tree(ctx context.Context, prefix string) (api.KVPairs, error) {
	return c.read(ctx, []api.KVTxnOp{{Verb: api.KVGetTree, Key: c.names.prefix(prefix)}, c.names.accessCheck(prefix)})
}

// awaitAnyChange waits a while for any key of the store to change after index, and returns the index now.
// It lists the one folder above the store's keys, whose name is plain.
func (c client) awaitAnyChange(ctx context.Context, index uint64) (uint64, error) {
	query := consistent(ctx)
	query.WaitIndex, query.WaitTime = index, blockFor
	_, meta, err := c.KV().Keys(strings.TrimSuffix(c.names.root, "@/"), "/", query)
	if err != nil {
		return 0, err
	}
	return max(1, meta.LastIndex), nil
}

// strictView is [agent.view] for such an agent. The index comes first, so a change after the read ends the next wait.
func (a *agent) strictView(ctx context.Context, prefix string, index uint64) (view, error) {
	index, err := a.watches.awaitAnyChange(ctx, index)
	if err != nil {
		return view{}, err
	}
	pairs, err := a.watches.tree(ctx, prefix)
	return view{a, a.watches.names.entries(pairs), index}, err
}

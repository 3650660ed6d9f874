package consul

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/consul/api"
)

// maxTxnOps is Consul's limit on the operations of one transaction.
const maxTxnOps = 64

// outcome is Consul's answer to a transaction. If any operation is stale, nothing was written.
type outcome struct {
	pairs       api.KVPairs
	stale       []int // the operations, in order, that found a key in another state than they expected
	sessionGone bool  // one of those wanted a session that has ended
}

// isStale reports whether an operation was refused because its key had changed, and not for lack of permission.
// Only the message tells the two apart.
func isStale(message string) bool {
	starts := []string{"failed to ", "failed index check ", "failed session check ", `key "`}
	return slices.ContainsFunc(starts, func(start string) bool { return strings.HasPrefix(message, start) })
}

func (c client) txn(ctx context.Context, ops []api.KVTxnOp) (outcome, error) {
	request := make(api.TxnOps, len(ops))
	for i := range ops {
		request[i] = &api.TxnOp{KV: &ops[i]}
	}
	ok, reply, meta, err := c.Txn().Txn(request, consistentQuery(ctx))
	if err != nil {
		return outcome{}, err
	}
	var o outcome
	for _, refusal := range reply.Errors {
		if strings.HasPrefix(refusal.What, "invalid session") {
			o.sessionGone = true
		} else if !isStale(refusal.What) {
			return outcome{}, fmt.Errorf("refused under %q: %s", c.names.root, refusal.What)
		}
		o.stale = append(o.stale, refusal.OpIndex)
	}
	if !ok && len(o.stale) == 0 {
		return outcome{}, errors.New("a transaction was refused for no stated reason")
	}
	for _, result := range reply.Results {
		o.pairs = append(o.pairs, result.KV)
	}
	return o, c.checkUnfiltered(meta)
}

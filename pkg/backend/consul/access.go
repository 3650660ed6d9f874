package consul

import (
	"context"
	"fmt"

	"github.com/hashicorp/consul/api"
)

// accessCheck is an operation that fails only if the token may not write keys that start with keyPrefix.
// Consul leaves a forbidden key out of a read without a word, as if it were absent, but it refuses a forbidden check.
func (n names) accessCheck(keyPrefix string) api.KVTxnOp {
	return api.KVTxnOp{Verb: api.KVCheckNotExists, Key: n.of(keyPrefix) + end}
}

func (c client) checkAccess(ctx context.Context, keyPrefix string) error {
	_, err := c.read(ctx, []api.KVTxnOp{c.names.accessCheck(keyPrefix)})
	return err
}

// unfiltered fails if Consul admits to leaving something out, which only its later versions do.
func (c client) unfiltered(meta *api.QueryMeta) error {
	if meta.ResultsFilteredByACLs {
		return fmt.Errorf("permission denied: the ACL token may not read all of %q", c.names.root)
	}
	return nil
}

// trustListing fails if a listing of keyPrefix, with that many results, may be short for want of permission.
func (c client) trustListing(ctx context.Context, keyPrefix string, results int, meta *api.QueryMeta) error {
	if err := c.unfiltered(meta); err != nil || results > 0 {
		return err
	}
	return c.checkAccess(ctx, keyPrefix)
}

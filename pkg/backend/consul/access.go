package consul

import (
	"context"
	"fmt"

	"github.com/hashicorp/consul/api"
)

// accessCheck is an operation that fails only if the token may not write keys that start with keyPrefix.
// Consul silently leaves a forbidden key out of a read, as if it were absent, but it refuses a forbidden check.
func (n names) accessCheck(keyPrefix string) api.KVTxnOp {
	return api.KVTxnOp{Verb: api.KVCheckNotExists, Key: n.encode(keyPrefix) + terminator}
}

func (c client) checkAccess(ctx context.Context, keyPrefix string) error {
	_, err := c.read(ctx, []api.KVTxnOp{c.names.accessCheck(keyPrefix)})
	return err
}

// checkUnfiltered fails if Consul says that ACLs hid some results, which only its later versions do.
func (c client) checkUnfiltered(meta *api.QueryMeta) error {
	if meta.ResultsFilteredByACLs {
		return fmt.Errorf("permission denied: the ACL token may not read all of %q", c.names.root)
	}
	return nil
}

// checkListing fails if a listing of keyPrefix, with that many results, may be incomplete because of ACLs.
func (c client) checkListing(ctx context.Context, keyPrefix string, results int, meta *api.QueryMeta) error {
	err := c.checkUnfiltered(meta)
	if err != nil || results > 0 {
		return err
	}
	return c.checkAccess(ctx, keyPrefix)
}

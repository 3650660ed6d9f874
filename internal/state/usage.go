package state

import (
	"context"
	"fmt"
	"hash/crc32"

	"github.com/lockd/lockd/pkg/backend"
)

// usageShards spreads the count of stored bytes over several keys, so that writes to different names seldom conflict.
const usageShards = 16

// usage is the bytes that the names of one shard take.
type usage int64

func shardOf(name string) uint32 { return crc32.ChecksumIEEE([]byte(name)) % usageShards }

func usageKeys() []string {
	keys := make([]string, usageShards)
	for shard := range keys {
		keys[shard] = usageKey(uint32(shard))
	}
	return keys
}

func sumUsage(shards []backend.Item) (total int64, err error) {
	for _, item := range shards {
		used, err := decode[usage](item)
		if err != nil {
			return 0, err
		}
		total += int64(used)
	}
	return total, nil
}

// Usage returns the compressed size of all versions of all names, and its limit, which is zero if there is none.
func (r *Repository) Usage(ctx context.Context) (used, limit int64, err error) {
	shards, err := r.get(ctx, usageKeys()...)
	if err != nil {
		return 0, 0, err
	}
	used, err = sumUsage(shards)
	return used, r.limits.Total, err
}

const howToPurge = "`lockd state purge NAME` removes old versions"

func (r *Repository) overQuota(used int64) error {
	return fmt.Errorf("%w: state takes %d of the %d MiB allowed; raise --state-quota, or %s",
		backend.ErrFull, used>>20, r.limits.Total>>20, howToPurge)
}

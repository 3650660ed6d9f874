package consul

import (
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/lockd/lockd/pkg/backend"
)

// ttlBits of a pulse's flags hold its TTL in seconds. The bits above hold when it expires, in Unix milliseconds
// on its last renewer's clock; that time never decides a lapse.
const ttlBits = 17

// entry is a key as Consul holds it. The zero entry is an absent key.
type entry struct {
	value    []byte
	revision backend.Revision
	session  string // empty unless it is a pulse
	flags    uint64
}

func entryOf(pair *api.KVPair) entry {
	return entry{
		value:    pair.Value,
		revision: backend.Revision(pair.ModifyIndex),
		session:  pair.Session,
		flags:    pair.Flags,
	}
}

func pulseFlags(ttl time.Duration) uint64 {
	return uint64(time.Now().Add(ttl).UnixMilli())<<ttlBits | uint64(ttl/time.Second)
}

func (e entry) isPulse() bool      { return e.session != "" }
func (e entry) ttl() time.Duration { return time.Duration(e.flags&(1<<ttlBits-1)) * time.Second }
func (e entry) expires() time.Time { return time.UnixMilli(int64(e.flags >> ttlBits)) }

func (e entry) item(key string) backend.Item {
	item := backend.Item{Key: key, Value: e.value, Revision: e.revision}
	if e.isPulse() {
		item.Expires = e.expires()
	}
	return item
}

// entries returns the pairs that are lockd's, by key.
func (n names) entries(pairs api.KVPairs) map[string]entry {
	entries := make(map[string]entry, len(pairs))
	for _, pair := range pairs {
		key, ok := n.decode(pair.Key)
		if ok {
			entries[key] = entryOf(pair)
		}
	}
	return entries
}

// remember updates a key's hint. It keeps the value only of a pulse, which a renewal has to write again.
func (s *store) remember(key string, e entry) {
	if e.revision == 0 {
		s.hints.Forget(key)
		return
	}
	if !e.isPulse() {
		e.value = nil
	}
	s.hints.Set(key, e)
}

package backendtest

import (
	"context"
	"maps"
	"time"

	"github.com/lockd/lockd/pkg/backend"
)

func watchStartsWithWhatIsThere(s storeTest) {
	s.write(put("w/old", "1"), pulse("w/a//pulse", time.Hour), put("other", "1"))
	m := s.watch(s.Context())
	want := map[string]string{"w/old": "1", "w/a//pulse": "beat"}
	if !maps.Equal(m.values, want) {
		s.Fatalf("the first batch is %v, want %v", m.values, want)
	}
	s.write(put("other", "2"))
	s.commit(backend.Txn{Puts: []backend.Put{put("w/new", "")}, Deletes: []string{"w/old", "w/a//pulse"}})
	m.awaitGone("w/old")
	want = map[string]string{"w/new": ""}
	if !maps.Equal(m.values, want) {
		s.Errorf("after a commit the watch shows %v, want %v", m.values, want)
	}
	s.commit(backend.Txn{Deletes: []string{"w/new"}})
	m.awaitGone("w/new")
}

func watchNeverSplitsACommit(s storeTest) {
	defer s.writePairs()()
	m := s.watch(s.Context())
	for {
		if m.values["w/a"] != m.values["w/b"] {
			s.Fatalf("the watch shows half a commit: %v", m.values)
		}
		if m.values["w/a"] == lastPair {
			return
		}
		m.next()
	}
}

func watchEndsWithItsContext(s storeTest) {
	ctx, cancel := context.WithCancel(s.Context())
	m := s.watch(ctx)
	cancel()
	m.awaitEnd()
}

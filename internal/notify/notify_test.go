package notify

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockd/lockd/internal/config"
	"github.com/lockd/lockd/internal/faulty"
	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/lease"
)

// world is two daemons on one store, and the receivers "chat" and "pager", on fake time.
type world struct {
	*testing.T
	store  *faulty.Store
	outbox *Outbox

	mu sync.Mutex
	// status answers for a receiver and a name. Zero hangs.
	status func(receiver, name string) int
	got    map[string][]string
	log    bytes.Buffer
}

func inWorld(t *testing.T, status func(receiver, name string) int, story func(*world)) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "lockd.yaml")
	err := os.WriteFile(path, []byte(
		"notify: [{match: '**', url: 'http://chat/hidden'}, {match: 'prod/**', url: 'http://pager/hidden'}]"), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	loaded, err := config.Load(path)
	if err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, store: faulty.Open(t, t.TempDir()), status: status, got: map[string][]string{}}
		ctx, stop := context.WithCancel(t.Context())
		var daemons sync.WaitGroup
		defer daemons.Wait()
		defer stop()
		log := slog.New(slog.NewTextHandler(&w.log, nil))
		for range 2 {
			outbox := New(Options{
				Store: w.store, Receivers: loaded.Receivers, Log: log,
				Count: func(string) {}, Transport: w,
			})
			w.outbox = outbox
			daemons.Go(func() { outbox.Run(ctx) })
		}
		story(w)
	})
}

func (w *world) RoundTrip(r *http.Request) (*http.Response, error) {
	var m message
	err := json.NewDecoder(r.Body).Decode(&m)
	w.mu.Lock()
	status := w.status(r.URL.Host, m.Name)
	if status == http.StatusOK {
		w.got[r.URL.Host] = append(w.got[r.URL.Host], m.Name)
	}
	w.mu.Unlock()
	if status == 0 {
		<-r.Context().Done()
		return nil, r.Context().Err()
	}
	header := http.Header{"Location": {"http://chat/elsewhere"}}
	return &http.Response{StatusCode: status, Header: header, Body: io.NopCloser(strings.NewReader(""))}, err
}

func (w *world) crash(names ...string) {
	var txn backend.Txn
	for i, name := range names {
		at := time.Now().Add(time.Duration(i))
		put, _ := w.outbox.Entry(lease.Event{Name: name, At: at, Ended: &lease.Ended{End: lease.EndCrashed}})
		txn.Puts = append(txn.Puts, put)
	}
	_, err := w.store.Commit(w.Context(), txn)
	if err != nil {
		w.Fatal(err)
	}
	time.Sleep(time.Millisecond)
}

func (w *world) want(after time.Duration, chat, pager string, left int) {
	w.Helper()
	time.Sleep(after)
	synctest.Wait()
	items, err := w.store.List(w.Context(), outboxPrefix, "", 2*maxEntries)
	w.mu.Lock()
	defer w.mu.Unlock()
	if strings.Join(w.got["chat"], " ") != chat || strings.Join(w.got["pager"], " ") != pager || len(items) != left {
		w.Errorf("delivered %q and left %d (%v); want %q, %q and %d", w.got, len(items), err, chat, pager, left)
	}
}

func (w *world) answer(status int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.status = func(string, string) int { return status }
}

func TestReceiverThatFailsDelaysNoOtherAndLosesNothing(t *testing.T) {
	for _, failure := range []int{0, http.StatusFound, http.StatusNotFound, http.StatusServiceUnavailable} {
		status := func(receiver, _ string) int {
			return map[string]int{"chat": http.StatusOK, "pager": failure}[receiver]
		}
		t.Run(fmt.Sprint(failure), func(t *testing.T) {
			inWorld(t, status, func(w *world) {
				w.crash("prod/a", "dev/b", "prod/c")
				w.want(time.Second, "prod/a dev/b prod/c", "", 2)
				w.want(10*time.Minute, "prod/a dev/b prod/c", "", 2)
				w.answer(http.StatusOK)
				w.want(2*longestBackoff, "prod/a dev/b prod/c", "prod/a prod/c", 0)
				log := w.log.String()
				if strings.Contains(log, "hidden") || !strings.Contains(log, "lockd.yaml:1") {
					t.Errorf("the log shows the URL, or not the entry's line: %.500s", log)
				}
			})
		})
	}
}

func TestRejectedMessageBlocksNoneBehindIt(t *testing.T) {
	status := func(_, name string) int { return map[string]int{"a": http.StatusBadRequest, "b": http.StatusOK}[name] }
	inWorld(t, status, func(w *world) {
		w.crash("a", "b")
		w.want(10*time.Second, "b", "", 1)
	})
}

func TestOutboxKeepsItsNewest(t *testing.T) {
	inWorld(t, func(string, string) int { return http.StatusServiceUnavailable }, func(w *world) {
		var kept []string
		for batch := range maxEntries/40 + 1 {
			names := strings.Fields(strings.Repeat(fmt.Sprint(batch, " "), 40))
			w.crash(names...)
			kept = append(kept, names...)
		}
		w.want(time.Second, "", "", maxEntries)
		w.answer(http.StatusOK)
		w.want(longestBackoff, strings.Join(kept[40:], " "), "", 0)
	})
}

func TestOutboxDropsWhatIsTooOld(t *testing.T) {
	inWorld(t, func(string, string) int { return http.StatusServiceUnavailable }, func(w *world) {
		put, _ := w.outbox.Entry(lease.Event{Name: "a", At: time.Now().Add(time.Minute - maxAge)})
		_, err := w.store.Commit(w.Context(), backend.Txn{Puts: []backend.Put{put}})
		if err != nil {
			t.Fatal(err)
		}
		w.want(time.Second, "", "", 1)
		w.want(2*time.Minute, "", "", 0)
	})
}

func TestHoldersWordsStayText(t *testing.T) {
	ended := lease.Ended{End: lease.EndCrashed, Lease: lease.Lease{Who: "<!channel>\n", Reason: "[docs](http://x)"}}
	said := messageOf(lease.Event{Name: "a", Ended: &ended}).Text
	if strings.ContainsAny(said, "<>\n") || strings.Contains(said, "](") || !strings.Contains(said, "did not finish") {
		t.Errorf("the text is %q", said)
	}
}

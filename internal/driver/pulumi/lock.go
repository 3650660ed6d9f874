package pulumi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"sync/atomic"
	"time"

	"github.com/lockd/lockd/internal/describe"
	"github.com/lockd/lockd/internal/driver"
	"github.com/lockd/lockd/internal/leaser"
	"github.com/lockd/lockd/internal/marker"
	"github.com/lockd/lockd/internal/text"
	"github.com/lockd/lockd/pkg/lease"
)

const (
	// lockd's files for a stack lie in markersDir/PROJECT/STACK, where Pulumi never looks.
	markersDir           = ".pulumi/lockd"
	markerFile, noteFile = "marker.json", "note.json"
	// leaseNotePrefix comes before a lock file's path in the lease of a run from before markers.
	leaseNotePrefix = "pulumi lock: "
	undoTimeout     = 10 * time.Second
)

// lock is the lock of one stack: lockd's marker, and beside it Pulumi's own files.
type lock struct {
	location location
	store    store
	stack    stack
	name     string
	marker   *marker.Marker
	dirs     atomic.Pointer[[]string]
}

func newLock(where location, files store, s stack) *lock {
	l := &lock{location: where, store: files, stack: s}
	l.name = driver.Name(path.Join("pulumi", where.path(), s.project, s.name))
	l.marker = &marker.Marker{Cell: files.Cell(l.name, l.object(markerFile), l.object(noteFile))}
	return l
}

// object returns the full name of one of lockd's files for the stack.
func (l *lock) object(file string) string {
	return l.location.object(path.Join(markersDir, l.stack.project, l.stack.name, file))
}

// Take implements [leaser.Lock]. Pulumi's own lock keeps the stack safe, so no failure of lockd's fails the command.
func (l *lock) Take(ctx context.Context, h leaser.Holder) (leaser.Session, error) {
	s, err := l.take(ctx, h)
	_, isBusy := errors.AsType[*leaser.Busy](err)
	if err != nil && !isBusy && ctx.Err() == nil {
		return nil, &leaser.Unsupported{Reason: err.Error()}
	}
	return s, err
}

func (l *lock) take(ctx context.Context, h leaser.Holder) (leaser.Session, error) {
	began := time.Now()
	blocking, err := l.firstBlockingFile(ctx, h)
	if err != nil {
		return nil, err
	}
	before, err := l.marker.Inspect(ctx)
	if err != nil {
		return nil, err
	}
	if blocking != nil && before.Verdict == "" {
		mayBeDeadRuns := l.hasChild(ctx, before.Unclean)
		if !mayBeDeadRuns {
			// It is a plain run's, so a waiter need not write a marker at every attempt.
			return nil, l.busy(*blocking)
		}
	}
	held, err := l.marker.Take(ctx, h)
	if err != nil {
		return nil, err
	}
	err = l.clearAfter(ctx, h.Say, before)
	if err == nil && (blocking != nil || before.Verdict != "") {
		err = l.expectNoFile(ctx, h)
	}
	if err != nil {
		undo(ctx, held)
		return nil, err
	}
	return newSession(l, h, held, child{From: began}), nil
}

// undo releases a lock under which nothing has run.
func undo(ctx context.Context, held leaser.Session) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), undoTimeout)
	defer cancel()
	_ = held.Release(ctx, leaser.Ending{}) // or else it goes stale
}

func (l *lock) expectNoFile(ctx context.Context, h leaser.Holder) error {
	blocking, err := l.firstBlockingFile(ctx, h)
	if blocking != nil {
		return l.busy(*blocking)
	}
	return err
}

// firstBlockingFile returns a lock file, if there is any. It first deletes those that ended leases have noted.
func (l *lock) firstBlockingFile(ctx context.Context, h leaser.Holder) (*lockFile, error) {
	files, err := l.files(ctx)
	if err != nil {
		return nil, err
	}
	var first *lockFile
	for _, file := range files {
		cleared, err := l.clearIfLeaseNoted(ctx, h, file)
		if err != nil {
			return nil, err
		}
		if !cleared && first == nil {
			first = &file
		}
	}
	return first, nil
}

func (l *lock) clearIfLeaseNoted(ctx context.Context, h leaser.Holder, file lockFile) (cleared bool, err error) {
	if h.Daemon == nil {
		return false, nil
	}
	// If the daemon does not answer, the file is waited for, and the next attempt asks again.
	ended, _ := h.Daemon.Ended(ctx, func(e lease.Ended) bool { return e.Note == leaseNotePrefix+file.path })
	if ended == nil {
		return false, nil
	}
	err = l.delete(ctx, file)
	if err != nil {
		return false, err
	}
	h.Say("deleted the Pulumi lock that %s left, as its lease has ended", describe.Holder(ended.Lease))
	return true, nil
}

func (l *lock) busy(file lockFile) *leaser.Busy {
	return &leaser.Busy{Holder: file.path, Message: text.Printable(fmt.Sprintf(
		"the stack %s is locked by %s; no run of lockd's has noted that lock, so lockd cannot tell whether its "+
			"holder is alive, and does not remove it. If you are sure that it is dead, delete %s",
		l.stack.name, file.holder(), l.location.address(file.path)))}
}

// Resume implements [leaser.Lock].
func (l *lock) Resume(h leaser.Holder, saved []byte) leaser.Session {
	var last savedSession
	_ = json.Unmarshal(saved, &last) // it is nil if the keeper died at once
	s := newSession(l, h, l.marker.Resume(h, last.Marker), last.Child)
	if last.Child.PID != 0 {
		s.watch()
	}
	return s
}

func (l *lock) check(ctx context.Context) (driver.Health, error) {
	health, err := marker.Check(l.marker.Cell)(ctx)
	if err != nil {
		return health, err
	}
	files, err := l.files(ctx)
	if health.Lock == "" && len(files) > 0 {
		health.Lock = l.busy(files[0]).Message
	}
	return health, err
}

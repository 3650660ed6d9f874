// Package pulumi frees the lock that a dead Pulumi has left in a file:// or s3:// backend.
//
// Nobody can hold that lock in Pulumi's place, so Pulumi takes it as ever. The run notes in its lease which file its
// Pulumi made, and only a file so noted is ever deleted. Its name is random and never used again, so a deletion that
// comes late harms nobody. A machine that is lost before the note is made leaves a lock that is foreign.
package pulumi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/lockd/lockd/internal/adapter"
	"github.com/lockd/lockd/internal/describe"
	"github.com/lockd/lockd/internal/driver"
	"github.com/lockd/lockd/internal/process"
	"github.com/lockd/lockd/internal/text"
)

const (
	// notePrefix comes before the lock file's path in a lease's note. Later versions must go on reading it.
	notePrefix  = "pulumi lock: "
	maxLockSize = 64 << 10
	// The looks for Pulumi's lock file start at the first pace, or the second where each is a request that is paid for,
	// and slow down to the third: Pulumi locks as soon as it has started.
	folderPace, bucketPace, slowestPace = 5 * time.Millisecond, 50 * time.Millisecond, 2 * time.Second
)

// Lock is the lock of one stack.
type Lock struct {
	Place          Place
	Project, Stack string

	store store
	dirs  []string
	// foreign holds the files that no ended lease has noted.
	foreign []string
	// pid is the command's, and own the file that it has been seen to make.
	pid int
	own *lockFile
}

// lockFile is one of Pulumi's. Only path is set if it cannot be read.
type lockFile struct {
	path               string
	PID                int
	Username, Hostname string
	Timestamp          time.Time
}

// New returns the lock that a command of Pulumi's will take, or nil if it will take none.
func New(argv []string) (*Lock, error) {
	c, err := parse(argv)
	if err != nil || !c.locks {
		return nil, err
	}
	dir, err := filepath.Abs(c.dir)
	if err != nil {
		return nil, err
	}
	p, err := findProject(dir)
	if err != nil {
		return nil, err
	}
	backendURL, err := p.backendURL()
	if err != nil {
		return nil, err
	}
	l := &Lock{}
	if l.Place, err = placeOf(backendURL, dir); err == nil && c.stack == "" {
		c.stack, err = p.selectedStack(backendURL)
	}
	if err == nil {
		l.Project, l.Stack, err = p.qualify(c.stack)
	}
	if err != nil {
		return nil, err
	}
	return l, nil
}

// Name is pulumi/s3/BUCKET/PREFIX/PROJECT/STACK or pulumi/file/FOLDER/PROJECT/STACK.
func (l *Lock) Name() string {
	return driver.Name(path.Join("pulumi", l.Place.path(), l.Project, l.Stack))
}

func (l *Lock) connect(ctx context.Context) error {
	if l.store != nil {
		return nil
	}
	store, err := l.Place.connect(ctx)
	if err != nil {
		return err
	}
	l.dirs = []string{path.Join(".pulumi/locks/organization", l.Project, l.Stack)}
	switch meta, err := store.open(ctx, ".pulumi/meta.yaml"); {
	case errors.Is(err, fs.ErrNotExist): // the backend is new, or has the layout from before projects
		l.dirs = append(l.dirs, path.Join(".pulumi/locks", l.Stack))
	case err != nil:
		return err
	default:
		meta.Close()
	}
	l.store = store
	return nil
}

// files returns the stack's locks.
func (l *Lock) files(ctx context.Context) (files []lockFile, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("reading Pulumi's locks in %s: %w", l.Place.address(""), err)
		}
	}()
	if err := l.connect(ctx); err != nil {
		return nil, err
	}
	for _, dir := range l.dirs {
		paths, err := l.store.list(ctx, dir)
		if err != nil {
			return nil, err
		}
		for _, path := range paths {
			if file, err := l.read(ctx, path); err == nil {
				files = append(files, file)
			} else if !errors.Is(err, fs.ErrNotExist) {
				return nil, err
			}
		}
	}
	return files, nil
}

func (l *Lock) read(ctx context.Context, path string) (lockFile, error) {
	file := lockFile{path: path}
	reader, err := l.store.open(ctx, path)
	if err != nil {
		return file, err
	}
	defer reader.Close()
	content, err := io.ReadAll(io.LimitReader(reader, maxLockSize))
	if json.Unmarshal(content, &file) != nil {
		file = lockFile{path: path}
	}
	return file, err
}

// Take deletes the files that ended leases have noted, and returns nil if there are no others.
func (l *Lock) Take(ctx context.Context, h adapter.Holder) error {
	files, err := l.files(ctx)
	var busy error
	for _, file := range files {
		if h.Note == notePrefix+file.path {
			return adapter.ErrOwnRun(l.Place.address(file.path))
		}
		switch cleared, err := l.clearIfNoted(ctx, h, file); {
		case err != nil:
			return err
		case !cleared:
			busy = l.heldBy(file)
		}
	}
	return errors.Join(err, busy)
}

func (l *Lock) clearIfNoted(ctx context.Context, h adapter.Holder, file lockFile) (cleared bool, err error) {
	// Under an exclusive lease no other can end, so one look at the history is enough.
	if slices.Contains(l.foreign, file.path) && !h.Shared {
		return false, nil
	}
	for ended, err := range h.Ended(ctx) {
		if err != nil {
			return false, err
		}
		if ended.Note != notePrefix+file.path {
			continue
		}
		if err := l.store.remove(ctx, file.path); err != nil {
			return false, fmt.Errorf("deleting %s: %w", l.Place.address(file.path), err)
		}
		h.Say("deleted the Pulumi lock that %s left, as its lease has ended", describe.Holder(ended.Lease))
		return true, nil
	}
	if !slices.Contains(l.foreign, file.path) {
		l.foreign = append(l.foreign, file.path)
	}
	return false, nil
}

func (l *Lock) heldBy(file lockFile) adapter.Busy {
	const most = 200 // anyone who can write to the backend chooses these
	who := "a file that lockd cannot read"
	if file.PID != 0 {
		who = fmt.Sprintf("%s@%s (pid %d, for %s)", text.Clip(file.Username, most), text.Clip(file.Hostname, most), file.PID, describe.Span(time.Since(file.Timestamp)))
	}
	return adapter.Busy{Lock: file.path, Message: fmt.Sprintf("the stack %s is locked by %s; no ended lease has noted that lock, so lockd cannot tell whether "+
		"its holder is alive, and does not remove it. If you are sure that it is dead, delete %s", l.Stack, who, l.Place.address(file.path))}
}

// Follow notes the command's lock file as soon as that is there.
func (l *Lock) Follow(ctx context.Context, h adapter.Holder, pid int) {
	l.pid = pid
	pace := folderPace
	if l.Place.Bucket != "" {
		pace = bucketPace
	}
	for began := time.Now(); pid != 0; {
		if l.own == nil {
			l.own, _ = l.findOwn(ctx) // Release reports a backend that cannot be read
		}
		if l.own != nil {
			if h.SetNote(ctx, notePrefix+l.own.path) == nil {
				return
			}
			pace = slowestPace
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(min(max(pace, time.Since(began)/100), slowestPace)):
		}
	}
}

// findOwn returns the file that the command, or a process below it, has made since Take found none. Two containers
// can have one host name and one pid, so if two files fit, neither is taken.
func (l *Lock) findOwn(ctx context.Context) (*lockFile, error) {
	files, err := l.files(ctx)
	if len(files) == 0 {
		return nil, err
	}
	host, hostErr := os.Hostname()
	table, listErr := process.List()
	below := table.Descendants(os.Getpid())
	files = slices.DeleteFunc(files, func(f lockFile) bool {
		ours := f.PID == l.pid || slices.ContainsFunc(below, func(p process.Info) bool { return p.PID == f.PID })
		return !ours || f.Hostname != host || path.Ext(f.path) != ".json" // and not a file that is still being written
	})
	if len(files) != 1 {
		return nil, errors.Join(hostErr, listErr)
	}
	return &files[0], nil
}

// Release deletes the command's lock file, if it died without doing that.
func (l *Lock) Release(ctx context.Context, h adapter.Holder) (err error) {
	if l.own == nil && l.pid != 0 {
		l.own, err = l.findOwn(ctx)
	}
	if l.own == nil {
		return err
	}
	if _, err := process.Inspect(l.own.PID); err == nil {
		return nil // it is still at work, or the pid is another's now and the next run will decide
	}
	if _, err = l.read(ctx, l.own.path); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := l.store.remove(ctx, l.own.path); err != nil {
		_ = h.SetNote(ctx, notePrefix+l.own.path) // Follow has done that, unless the command died at once
		return fmt.Errorf("%s may be left, and then keeps plain Pulumi out until the next lockd run: %w", l.Place.address(l.own.path), err)
	}
	h.Say("deleted the lock that Pulumi left behind")
	return nil
}

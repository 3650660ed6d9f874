package pulumi

import (
	"context"
	"encoding/json"
	"net/url"
	"slices"
	"time"

	"github.com/lockd/lockd/internal/marker"
	"github.com/lockd/lockd/pkg/lease"
)

const childFormat = 1

// child is the record that tells the lock file of a run's Pulumi from any other.
type child struct {
	Format int    `json:"format"`
	Host   string `json:"host"`
	PID    int    `json:"pid"`
	// From and Until are by the clock of Host, as the file's own time is.
	From  time.Time `json:"from"`
	Until time.Time `json:"until"`
	// File is set once the run has seen the file, and then nothing else counts.
	File string `json:"file,omitempty"`
}

// find returns the child's file, or nil. below holds the pids of what the child has started, in case it is a wrapper.
// Two containers can have one host name and one pid, so if two files fit, neither is taken.
func (c child) find(files []lockFile, below ...int) *lockFile {
	var fitting []lockFile
	for _, file := range files {
		if c.fits(file, below) {
			fitting = append(fitting, file)
		}
	}
	if len(fitting) != 1 {
		return nil
	}
	return &fitting[0]
}

func (c child) fits(file lockFile, below []int) bool {
	switch {
	case c.File != "":
		return file.path == c.File
	case file.PID == 0, file.PID != c.PID && !slices.Contains(below, file.PID), file.Hostname != c.Host:
		return false
	}
	return !file.Timestamp.Before(c.From) && !file.Timestamp.After(c.Until)
}

// childObject is where a run keeps its record. Each has its own, so that a late write cannot hit a successor's.
func (l *lock) childObject(run string) string {
	return l.object("run-" + url.PathEscape(run) + ".json")
}

func (l *lock) writeChild(ctx context.Context, run string, c child) error {
	c.Format = childFormat
	body, _ := json.Marshal(c) // it is plain data
	return l.store.Cell(l.name, l.object(markerFile), l.childObject(run)).WriteNote(ctx, body)
}

func (l *lock) deleteChild(ctx context.Context, run string) error {
	return l.store.Delete(ctx, l.childObject(run))
}

// readChild returns nil if the run has no record that this lockd can read.
func (l *lock) readChild(ctx context.Context, run string) (*child, error) {
	body, err := l.store.Read(ctx, l.childObject(run))
	var c child
	unreadable := json.Unmarshal(body, &c)
	if unreadable != nil || c.Format != childFormat {
		return nil, err
	}
	return &c, nil
}

// hasChild reports whether a run that did not finish has left its record, and so perhaps a lock file.
func (l *lock) hasChild(ctx context.Context, ended *lease.Ended) bool {
	if ended == nil {
		return false
	}
	c, _ := l.readChild(ctx, ended.ID) // the next attempt asks again
	return c != nil
}

// clearAfter deletes the lock files and records of the dead runs that a report names. It is called once their marker
// has been replaced. A run that only has a record is left alone: somebody may have removed its marker while it lives.
func (l *lock) clearAfter(ctx context.Context, say func(string, ...any), before marker.Report) error {
	var dead []string
	if before.Verdict != "" {
		dead = append(dead, before.ID)
	}
	if before.Unclean != nil {
		dead = append(dead, before.Unclean.ID)
	}
	for _, run := range dead {
		deleted, err := l.clear(ctx, run)
		if err != nil {
			return err
		}
		if deleted != nil {
			say("deleted the Pulumi lock that %s left, as its run is dead", deleted.holder())
		}
	}
	return nil
}

// clear deletes a dead run's lock file and then its record. It returns the file, if there was one.
func (l *lock) clear(ctx context.Context, run string) (*lockFile, error) {
	c, err := l.readChild(ctx, run)
	if c == nil {
		return nil, err
	}
	files, err := l.files(ctx)
	file := c.find(files)
	if file != nil {
		err = l.delete(ctx, *file)
	}
	if err != nil {
		return nil, err
	}
	return file, l.deleteChild(ctx, run)
}

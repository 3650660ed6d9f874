package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/lockd/lockd/internal/text"
)

// progressInterval suits a CI log as well as a terminal. Quicker work says nothing.
const progressInterval = 2 * time.Second

// note goes to stderr, so that it never mixes with a result.
func (caller) note(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "lockd: "+text.Printable(fmt.Sprintf(format, args...)))
}

// progress tells how far long work has come.
type progress struct {
	caller
	work string
	last time.Time
}

func (c caller) progress(work string) *progress { return &progress{c, work, time.Now()} }

func (p *progress) say(done string) {
	if time.Since(p.last) >= progressInterval {
		p.last = time.Now()
		p.note("%s: %s", p.work, done)
	}
}

// meteredFile reports how far into it reading has come.
type meteredFile struct {
	file *io.SectionReader
	*progress
}

func (p *progress) through(file *io.SectionReader) *io.SectionReader {
	return io.NewSectionReader(meteredFile{file, p}, 0, file.Size())
}

func (m meteredFile) ReadAt(p []byte, offset int64) (int, error) {
	m.say(fmt.Sprintf("%d of %d MiB", offset>>20, m.file.Size()>>20))
	return m.file.ReadAt(p, offset)
}

// interruptible gives a command the chance to clean up after a first signal.
func interruptible(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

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

// progressInterval is long enough for a CI log. Work that takes less time prints no progress.
const progressInterval = 2 * time.Second

// note goes to stderr, so that it never mixes with a result.
func (caller) note(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "lockd: "+text.Printable(fmt.Sprintf(format, args...)))
}

// progress prints a line now and then about how far a long task has come.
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

// progressReader reports how far into it reading has come.
type progressReader struct {
	file *io.SectionReader
	*progress
}

func (p *progress) through(file *io.SectionReader) *io.SectionReader {
	return io.NewSectionReader(progressReader{file, p}, 0, file.Size())
}

func (m progressReader) ReadAt(p []byte, offset int64) (int, error) {
	m.say(fmt.Sprintf("%d of %d MiB", offset>>20, m.file.Size()>>20))
	return m.file.ReadAt(p, offset)
}

// progressLine rewrites one line of a terminal. Elsewhere it shows nothing, as cron mails whatever is printed.
type progressLine struct {
	out     *os.File
	visible bool
	last    time.Time
	shown   bool
}

func newProgressLine(out *os.File) *progressLine {
	info, err := out.Stat()
	return &progressLine{out: out, visible: err == nil && info.Mode()&os.ModeCharDevice != 0}
}

func (p *progressLine) show(objects, locks int) {
	if p.visible && time.Since(p.last) >= 100*time.Millisecond {
		p.last, p.shown = time.Now(), true
		fmt.Fprintf(p.out, "\rlockd: looked at %s, found %s\x1b[K", counted(objects, "object"), counted(locks, "lock"))
	}
}

func (p *progressLine) erase() {
	if p.shown {
		fmt.Fprint(p.out, "\r\x1b[K")
	}
}

// interruptible returns a context that the first SIGINT or SIGTERM cancels. A second signal ends the process.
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

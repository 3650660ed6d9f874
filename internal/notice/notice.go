// Package notice writes a run's own lines to stderr, among those of its command.
package notice

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/lockd/lockd/internal/text"
)

// Writer queues its lines and drops what does not fit, since a reader that has stopped reading must not delay a
// stop or a kill.
type Writer struct {
	lines   chan string
	written chan struct{}
}

// NewWriter starts a writer that lasts as long as the process.
func NewWriter() *Writer {
	w := &Writer{make(chan string, 64), make(chan struct{})}
	go func() {
		for line := range w.lines {
			if line == "" { // from Flush
				w.written <- struct{}{}
			} else {
				fmt.Fprintln(os.Stderr, line)
			}
		}
	}()
	return w
}

func (w *Writer) queue(line string) {
	select {
	case w.lines <- line:
	default:
	}
}

// Say writes one line.
func (w *Writer) Say(format string, args ...any) {
	w.queue("lockd: " + text.Printable(fmt.Sprintf(format, args...)))
}

// Warn is Say for what must not be missed in a long log.
func (w *Writer) Warn(format string, args ...any) {
	w.Say(format, args...)
	if os.Getenv("GITHUB_ACTIONS") == "true" {
		message := text.Printable(fmt.Sprintf(format, args...))
		w.queue("::warning title=lockd::" + strings.ReplaceAll(message, "%", "%25"))
	}
}

// Summarise is Warn that also writes to the summary of a GitHub job.
func (w *Writer) Summarise(message string) {
	w.Warn("%s", message)
	path := os.Getenv("GITHUB_STEP_SUMMARY")
	if path == "" {
		return
	}
	summary, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return // the warning is in the log
	}
	defer summary.Close()
	// The message is one indented line, which Markdown shows as it is.
	fmt.Fprintf(summary, "\n**Warning from lockd**\n\n    %s\n\n", text.Printable(message))
}

// Flush waits up to a second for the queued lines to be written.
func (w *Writer) Flush() {
	w.queue("")
	select {
	case <-w.written:
	case <-time.After(time.Second):
	}
}

package run

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/lockd/lockd/internal/text"
)

// notices writes lockd's own lines to stderr. A reader that has stopped reading must not delay a stop or a kill,
// so they go through a queue, which drops what does not fit.
type notices struct {
	lines   chan string
	written chan struct{}
}

func newNotices() *notices {
	n := &notices{make(chan string, 64), make(chan struct{})}
	go func() {
		for line := range n.lines {
			if line == "" {
				n.written <- struct{}{}
			} else {
				fmt.Fprintln(os.Stderr, line)
			}
		}
	}()
	return n
}

func (n *notices) queue(line string) {
	select {
	case n.lines <- line:
	default:
	}
}

func (n *notices) say(format string, args ...any) {
	n.queue("lockd: " + text.Printable(fmt.Sprintf(format, args...)))
}

// warn is say for what must not be missed in a long log.
func (n *notices) warn(format string, args ...any) {
	n.say(format, args...)
	if os.Getenv("GITHUB_ACTIONS") == "true" {
		n.queue("::warning title=lockd::" + strings.ReplaceAll(text.Printable(fmt.Sprintf(format, args...)), "%", "%25"))
	}
}

// flush waits a little for what has been said to be written.
func (n *notices) flush() {
	n.queue("")
	select {
	case <-n.written:
	case <-time.After(time.Second):
	}
}

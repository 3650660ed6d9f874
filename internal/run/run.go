// Package run is lockd run: it keeps a command under a lease, and stops it gently before it stops it hard.
//
// It takes two processes. The front is the one that was started, which runners and people signal. Its child,
// the keeper, holds the lease and is the command's parent. If either is killed, the other stops the command and
// holds the lease until the whole tree is gone. And as nobody aims at the keeper, a signal that reaches it was
// sent to every process, and must not be passed on: Terraform aborts on a second.
package run

import (
	"encoding/json"
	"os"
	"syscall"
	"time"

	"github.com/lockd/lockd/pkg/client"
)

// The exit codes of lockd run that are not the command's.
const (
	exitNotGranted  = 75
	exitLost        = 123
	exitSoftTimeout = 124
	exitFailed      = 125
	exitCannotRun   = 126
	exitNotFound    = 127
)

func exitFor(sig syscall.Signal) int { return 128 + int(sig) }

// defaultGrace is long because one cloud operation can take 15 minutes.
const defaultGrace = 30 * time.Minute

// Spec is a run as its user asked for it.
type Spec struct {
	// Name is empty if the command's backend is to give it.
	Addr, Name string
	// Token, Audience and CACert are as in [client.Options]. They reach the keeper over the link, not as arguments.
	Token, Audience, CACert string
	Argv                    []string
	// Started is when the timeouts start to count.
	Started time.Time

	TTL, Wait                   time.Duration
	Shared                      bool
	Who, Operation, Reason, URL string

	// Zero sets no limit.
	SoftTimeout, Timeout time.Duration
	Deadline             time.Time
	// Grace is nil if it was not given.
	Grace *time.Duration

	// Unit is set for a run that Terragrunt starts in Terraform's place.
	Unit bool
}

func (s Spec) client() (*client.Client, error) {
	return client.New(client.Options{Addr: s.Addr, Token: s.Token, Audience: s.Audience, CACert: s.CACert, Secret: EnclosingSecret(s.Name)})
}

// message is what the front and the keeper tell each other. One field is set.
type message struct {
	// From the front:
	Start  *start         `json:",omitempty"`
	Signal syscall.Signal `json:",omitempty"`
	// From the keeper:
	Progress *progress `json:",omitempty"`
	Exit     *int      `json:",omitempty"`
}

type start struct {
	Spec Spec
	// Argv is in bytes because arguments need not be UTF-8, as JSON's strings must.
	Argv [][]byte
	// TrackingID is kept out of the keeper's own environment; see launch.TrackingVariable.
	TrackingID string
	Pipes      []pipe
}

// link is the socket between the two. Its closing is how each learns that the other has died.
type link struct {
	file     *os.File
	received chan message
}

func newLink(fd int) link {
	l := link{os.NewFile(uintptr(fd), "link"), make(chan message, 16)}
	go func() {
		defer close(l.received)
		for decoder := json.NewDecoder(l.file); ; {
			var m message
			if decoder.Decode(&m) != nil {
				return
			}
			l.received <- m
		}
	}()
	return l
}

func (l link) send(m message) {
	_ = json.NewEncoder(l.file).Encode(m) // if the other has died, received says so
}

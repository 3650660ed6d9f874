package run

import (
	"encoding/json"
	"os"
	"syscall"

	"github.com/lockd/lockd/internal/supervise"
)

// message is what the front and the keeper tell each other. One field is set.
type message struct {
	// From the front. It answers each Progress with Ack.
	Start  *startMessage  `json:",omitempty"`
	Signal syscall.Signal `json:",omitempty"`
	Ack    bool           `json:",omitempty"`
	// From the keeper:
	Progress *progress `json:",omitempty"`
	Exit     *int      `json:",omitempty"`
}

// startMessage tells the keeper what to run.
type startMessage struct {
	Spec Spec
	// Argv is in bytes because arguments need not be UTF-8, as JSON's strings must.
	Argv [][]byte
	// TrackingID is kept out of the keeper's own environment; see launch.TrackingVariable.
	TrackingID string
	Pipes      []supervise.Pipe
	Lifeline   [2]int
}

// link is the socket between the front and the keeper. Each learns of the other's death when it closes.
type link struct {
	file     *os.File
	received chan message
}

func newLink(fd int) link {
	l := link{os.NewFile(uintptr(fd), "link"), make(chan message, 16)}
	go func() {
		defer close(l.received)
		decoder := json.NewDecoder(l.file)
		for {
			var m message
			err := decoder.Decode(&m)
			if err != nil {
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

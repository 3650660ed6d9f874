package notify

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"github.com/lockd/lockd/internal/describe"
	"github.com/lockd/lockd/internal/text"
	"github.com/lockd/lockd/pkg/lease"
)

// The events that are not the name of an ending.
const (
	eventRefusedWrite = "refused_write"
	eventCorrected    = "corrected"
)

// maxText keeps a message within its share of the commit that ends a lease.
const maxText = 2 << 10

// message is the body of a notification.
type message struct {
	// ID is the same on every try, so that a receiver can drop repeats.
	ID    string    `json:"id"`
	Event string    `json:"event"`
	Name  string    `json:"name"`
	At    time.Time `json:"at"`
	// Text is what a chat's hook shows.
	Text string `json:"text"`

	End       lease.End `json:"end,omitempty"`
	Unclean   bool      `json:"unclean"`
	Detail    string    `json:"detail,omitempty"`
	Version   uint64    `json:"version,omitempty"`
	Who       string    `json:"who"`
	Identity  string    `json:"identity,omitempty"`
	Operation string    `json:"operation"`
	URL       string    `json:"url"`
	LeaseID   string    `json:"lease_id,omitempty"`
}

// chatEscapes keeps a holder's words from becoming a mention or a disguised link in Slack or Teams.
var chatEscapes = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "](", "] (")

func messageOf(e lease.Event) message {
	m := message{ID: rand.Text(), Name: e.Name, At: e.At}
	author := e.Verdict.Author
	if e.Ended == nil {
		m.Event = eventRefusedWrite
		m.Detail = e.Verdict.Refusal
		m.Version = e.Version
	} else {
		author = &e.Ended.Lease
		m.Event = string(e.Ended.End)
		m.End = e.Ended.End
		m.Unclean = e.Ended.Unclean()
		m.Detail = e.Ended.Detail
	}
	if e.Corrected {
		m.Event = eventCorrected
	}
	if author != nil {
		m.Who = author.Who
		m.Identity = author.Identity
		m.Operation = author.Operation
		m.URL = author.URL
		m.LeaseID = author.ID
	}
	line := text.Printable("lockd: " + sentence(e))
	m.Text = text.Clip(chatEscapes.Replace(line), maxText)
	return m
}

// sentence says what has happened, for a person.
func sentence(e lease.Event) string {
	if e.Ended == nil {
		writer := "no lease"
		if e.Verdict.Author != nil {
			writer = describe.Holder(*e.Verdict.Author)
		}
		return fmt.Sprintf("%s (it came from %s; %s)", describe.Refused(e.Name, e.Version), writer, e.Verdict.Refusal)
	}
	said := fmt.Sprintf("the lease of %s on %s ended as %s", describe.Holder(e.Ended.Lease), e.Name, e.Ended.End)
	if e.Ended.Detail != "" {
		said += " (" + e.Ended.Detail + ")"
	}
	if e.Corrected {
		said = "a correction: " + said + ". It had seemed to expire only because its run could not reach the daemon"
	}
	if e.Ended.Unclean() {
		said += fmt.Sprintf(". The %s did not finish, so infrastructure may exist that the state does not list",
			cmp.Or(e.Ended.Operation, "run"))
	}
	return said + "."
}

package lease

import (
	"fmt"
	"math"
	"strings"
)

// Only what is in use now lies under livePrefix, so watching it costs nothing for names of the past.
const (
	metaKey       = "meta"
	livePrefix    = "live/"
	activePrefix  = livePrefix + "lock/"   // NAME: the record while it has a holder or a waiter
	pulsePrefix   = livePrefix + "pulse/"  // NAME//ID: lapses when a holder stops showing life
	daemonPrefix  = livePrefix + "daemon/" // ID: lapses when a daemon stops serving its waiters
	idlePrefix    = "idle/"                // NAME: the record otherwise; stale while an active one exists
	historyFamily = "history/"             // NAME//N: an ended lease
	signalPrefix  = "signalled/"           // ID: the claim to send a watched process its one interrupt

	// afterName ends a name inside a key. No name contains it or ends in a slash.
	afterName = "//"
)

func pulseKey(name, id string) string { return pulsePrefix + name + afterName + id }

func nameOfPulse(key string) (name string, ok bool) {
	rest, ok := strings.CutPrefix(key, pulsePrefix)
	name, _, _ = strings.Cut(rest, afterName)
	return name, ok
}

func historyPrefix(name string) string { return historyFamily + name + afterName }

// historyKey counts down, so that the newest ending is listed first.
func historyKey(name string, ending uint64) string {
	return fmt.Sprintf("%s%016x", historyPrefix(name), math.MaxUint64-ending)
}

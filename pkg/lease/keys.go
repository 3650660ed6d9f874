package lease

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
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
	freezesKey    = "freezes"              // all freezes

	timelinePrefix = "ended/"   // TIME/ID: where history has the lease that ended then
	uncleanPrefix  = "unclean/" // NAME: the record has an unclean ending
	indexKey       = "indexed"  // both of those are whole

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

func numberOfHistoryKey(key string) uint64 {
	countdown, _ := strconv.ParseUint(key[strings.LastIndexByte(key, '/')+1:], 16, 64) // historyKey wrote it
	return math.MaxUint64 - countdown
}

func nameOfRecord(key string) string {
	name, active := strings.CutPrefix(key, activePrefix)
	if !active {
		name = strings.TrimPrefix(key, idlePrefix)
	}
	return name
}

// timelineAt counts down too.
func timelineAt(t time.Time) string {
	return fmt.Sprintf("%s%016x", timelinePrefix, math.MaxUint64-uint64(max(0, t.UnixMicro())))
}

func timelineKey(e Ended) string { return timelineAt(e.EndedAt) + "/" + e.ID }

// timelineRange returns the longest prefix of the endings since a time, and a key that they all sort below.
// Some stores read every key under a prefix.
func timelineRange(since time.Time) (prefix, end string) {
	const clockSkew = 24 * time.Hour
	newest, oldest := timelineAt(time.Now().Add(clockSkew)), timelineAt(since)
	shared := 0
	for shared < len(oldest) && newest[shared] == oldest[shared] {
		shared++
	}
	return oldest[:shared], oldest + "0"
}

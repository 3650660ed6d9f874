// Package storekey is the layout of the keys that package lease keeps in a store. It is a released format.
//
//	meta                  the store's format and ID, and the progress of a restore
//	freezes               all freezes
//	live/lock/NAME        a name's record, while it has a holder or a waiter
//	idle/NAME             the record otherwise; out of date while live/lock/NAME exists
//	live/pulse/NAME//ID   a pulse that lapses when the holder of lease ID stops renewing
//	live/daemon/ID        a pulse that lapses when a daemon stops serving its waiters
//	signalled/ID          which daemon sends the process of lease ID its one interrupt
//	history/NAME//N       a name's ended lease number N
//	ended/TIME/ID         the timeline: an index of all history by time
//	unclean/NAME          an index of the names that have an unclean ending
//	indexed               present once both indexes are complete
package storekey

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// The keys that a store has one of.
const (
	Meta    = "meta"
	Freezes = "freezes"
	Indexed = "indexed"
)

// The prefixes under which keys are listed or watched.
const (
	// LivePrefix covers only what is in use now, so a watch of it costs nothing for idle names.
	LivePrefix     = "live/"
	ActivePrefix   = LivePrefix + "lock/"
	IdlePrefix     = "idle/"
	HistoryPrefix  = "history/"
	TimelinePrefix = "ended/"
	UncleanPrefix  = "unclean/"

	leasePulsePrefix = LivePrefix + "pulse/"
)

// afterName ends a name inside a key. No name contains it or ends in a slash.
const afterName = "//"

// RecordPrefixes returns the prefixes under which records lie, in the order in which to list them.
// A record that moves between the two listings is still found: it gains an idle key, and never loses one.
func RecordPrefixes() []string { return []string{ActivePrefix, IdlePrefix} }

// Active is the key of a name's record while it has a holder or a waiter.
func Active(name string) string { return ActivePrefix + name }

// Idle is the key of a name's record while it has no holder and no waiter.
func Idle(name string) string { return IdlePrefix + name }

// NameOfRecord returns the name in an [Active] or an [Idle] key.
func NameOfRecord(key string) string {
	name, active := strings.CutPrefix(key, ActivePrefix)
	if active {
		return name
	}
	return strings.TrimPrefix(key, IdlePrefix)
}

// LeasePulse is the key of the pulse that keeps a lease alive.
func LeasePulse(name, leaseID string) string { return leasePulsePrefix + name + afterName + leaseID }

// NameOfLeasePulse returns the name in a [LeasePulse] key, or false for any other key.
func NameOfLeasePulse(key string) (name string, ok bool) {
	rest, ok := strings.CutPrefix(key, leasePulsePrefix)
	name, _, _ = strings.Cut(rest, afterName)
	return name, ok
}

// DaemonPulse is the key of the pulse that keeps a daemon's waiters in their queues.
func DaemonPulse(daemonID string) string { return LivePrefix + "daemon/" + daemonID }

// Interrupt is the key that a daemon creates before it interrupts the process of a lease.
func Interrupt(leaseID string) string { return "signalled/" + leaseID }

// Unclean is a name's key in the index of unclean names.
func Unclean(name string) string { return UncleanPrefix + name }

// HistoryOf is the prefix of all of a name's [History] keys.
func HistoryOf(name string) string { return HistoryPrefix + name + afterName }

// History is the key of a name's ending with that number. Higher numbers sort first, so the newest is listed first.
func History(name string, number uint64) string {
	return fmt.Sprintf("%s%016x", HistoryOf(name), math.MaxUint64-number)
}

// NumberOfHistory returns the number in a [History] key.
func NumberOfHistory(key string) uint64 {
	digits := key[strings.LastIndexByte(key, '/')+1:]
	inverted, _ := strconv.ParseUint(digits, 16, 64) // History wrote them, so they parse
	return math.MaxUint64 - inverted
}

// Timeline is the key of a lease in the timeline. Later endings sort first.
func Timeline(endedAt time.Time, leaseID string) string { return timelineAt(endedAt) + "/" + leaseID }

func timelineAt(t time.Time) string {
	return fmt.Sprintf("%s%016x", TimelinePrefix, math.MaxUint64-uint64(max(0, t.UnixMicro())))
}

// TimelineRange returns a prefix of all [Timeline] keys since a time, and a key that they all sort below.
// The prefix is as long as possible, because some stores read every key under a prefix.
func TimelineRange(since time.Time) (prefix, end string) {
	const clockSkew = 24 * time.Hour
	newest := timelineAt(time.Now().Add(clockSkew))
	oldest := timelineAt(since)
	shared := 0
	for shared < len(oldest) && newest[shared] == oldest[shared] {
		shared++
	}
	return oldest[:shared], oldest + "0"
}

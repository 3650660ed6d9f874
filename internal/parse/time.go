package parse

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"
)

// timeParts splits a time into its date, its hour and minute, its seconds and its zone.
var timeParts = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(\d{4}-\d\d-\d\d)[T ](\d\d?:\d\d)(:\d\d(?:[.,]\d+)?)? ?(.*)$`)
})

// Time reads a time in RFC 3339, or as date(1) and CI systems vary it: with a space for the T, with no seconds, or
// with a zone such as +0000, +01 or UTC. It refuses a time with no zone, which two machines would read differently.
func Time(text string) (time.Time, error) {
	const example = "2026-01-02T15:04:05Z"
	malformed := fmt.Errorf("%.40q is not a time: write it as in RFC 3339, such as %s", text, example)
	parts := timeParts().FindStringSubmatch(strings.ToUpper(Unquote(text)))
	if parts == nil {
		return time.Time{}, malformed
	}
	date, minute, seconds, zone := parts[1], parts[2], parts[3], parts[4]
	if seconds == "" {
		seconds = ":00"
	}
	switch zone {
	case "":
		return time.Time{}, fmt.Errorf("the time %.40q has no zone: add Z for UTC, or an offset such as +01:00", text)
	case "UTC", "GMT", "+0000 UTC":
		zone = "Z"
	}
	for _, zoneLayout := range []string{"Z07:00", "Z0700", "Z07"} {
		parsed, err := time.Parse("2006-01-02T15:04:05"+zoneLayout, date+"T"+minute+seconds+zone)
		if err == nil {
			return parsed, nil
		}
	}
	return time.Time{}, malformed
}

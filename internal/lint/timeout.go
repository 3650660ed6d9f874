package lint

import (
	"strings"
	"time"
)

// readTimeout reads timeout(1), which is a soft limit unless it sends a signal that kills.
func (s scope) readTimeout(args []word) {
	rest := args[1:]
	for len(rest) > 0 && strings.HasPrefix(rest[0].text, "-") {
		_, after, hasValue := option(rest, "--signal", "-s", "--kill-after", "-k")
		if !hasValue {
			after = rest[1:]
		}
		rest = after
	}
	if len(rest) < 2 {
		return
	}
	options := args[1 : len(args)-len(rest)]
	stop := coreutilsLimit("timeout", soft, rest[0])
	signal := lastOption(options, "--signal", "-s")
	if signal.text != "" && !isStopSignal(signal.text) && !isExpression(signal.text) {
		stop.name, stop.kind = "timeout --signal="+signal.text, hard
	} else {
		grace := coreutilsLimit("--kill-after", hard, lastOption(options, "--kill-after", "-k"))
		s = s.withLimits(killLimit(stop, grace))
	}
	if stop.inForce() {
		s.timeoutCall = &timeoutCall{
			at: args[0].at.through(rest[0].at), duration: rest[0], limit: stop, depth: s.depth,
			wholeGroup: !hasWord(options, "--foreground", "-f") && !isBusyBoxImage(s.image),
		}
	}
	s.withLimits(stop).readCommand(rest[1:])
}

// isBusyBoxImage recognises the images that are built on Alpine, whose timeout signals only its child.
func isBusyBoxImage(image string) bool {
	return containsAny(image, "alpine", "busybox", "hashicorp/terraform", "opentofu", "terraform-images")
}

func coreutilsLimit(name string, kind limitKind, w word) limit {
	l := writtenLimit(name, kind, w, coreutilsDuration)
	l.unit = time.Second // timeout(1) cannot read 1m30s
	return l
}

// killLimit returns the hard limit that results from a soft limit plus a grace period.
func killLimit(stop, grace limit) limit {
	if !stop.inForce() || !grace.inForce() {
		return limit{}
	}
	grace.name = stop.name + " plus " + grace.name
	grace.value, grace.known, grace.followsNext = stop.value+grace.value, stop.known && grace.known, true
	return grace
}

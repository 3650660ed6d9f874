package describe

import "github.com/lockd/lockd/internal/text"

// Free says that a name has no lease. place is what `lockd locks` takes to show the lock of a backend's state, or ""
// for any other name. With one, Free adds that the backend's own lock may still be held.
func Free(name, place string) string {
	if place == "" {
		return text.Printable(name) + " is free"
	}
	return text.Printable(name + " has no lease here. The daemon cannot see the backend's own lock, " +
		"which a run may still hold. To look at it: lockd locks " + text.ShellWord(place))
}

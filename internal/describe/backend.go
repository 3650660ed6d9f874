package describe

import (
	"strings"

	"github.com/lockd/lockd/internal/text"
)

// Free says that a name has no lease. Of a backend's name, that is not to say that its state is unlocked.
func Free(name string) string {
	kind, rest, _ := strings.Cut(name, "/")
	place, known := placeOf(kind, rest)
	if !known || rest == "" {
		return text.Printable(name) + " is free"
	}
	return text.Printable(name + " has no lease here. The daemon cannot see the backend's own lock, " +
		"which a run may still hold. To look at it: lockd locks " + place)
}

func placeOf(kind, rest string) (place string, known bool) {
	bucket, _, _ := strings.Cut(rest, "/")
	switch kind {
	case "s3":
		return text.ShellWord("s3://" + bucket), true
	case "gcs":
		return text.ShellWord("gs://" + bucket), true
	case "azurerm", "kubernetes", "http", "pulumi":
		return "PLACE", true
	}
	return "", false
}

package describe

import (
	"strings"

	"github.com/lockd/lockd/internal/text"
)

// Free says that a name has no lease. For a name such as s3/BUCKET/KEY it adds that the backend's own lock may still
// be held.
func Free(name string) string {
	kind, rest, _ := strings.Cut(name, "/")
	place, known := placeOf(kind, rest)
	if !known || rest == "" {
		return text.Printable(name) + " is free"
	}
	return text.Printable(name + " has no lease here. The daemon cannot see the backend's own lock, " +
		"which a run may still hold. To look at it: lockd locks " + place)
}

// placeOf returns the argument for `lockd locks`, or a placeholder for it, if kind is a backend's type.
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

package drivers

import (
	"strings"

	"github.com/lockd/lockd/internal/driver"
	"github.com/lockd/lockd/internal/driver/azurerm"
	"github.com/lockd/lockd/internal/driver/gcs"
	"github.com/lockd/lockd/internal/driver/gitlab"
	"github.com/lockd/lockd/internal/driver/kubernetes"
	"github.com/lockd/lockd/internal/driver/pg"
	"github.com/lockd/lockd/internal/driver/pulumi"
	"github.com/lockd/lockd/internal/driver/s3"
	"github.com/lockd/lockd/internal/marker"
)

// backend is one row of the table.
type backend struct {
	// kind is the type in Terraform's backend block, and the first segment of the lease names that the driver gives.
	kind string
	// open is the driver. It is nil for Pulumi, whose command line [pulumi.Open] reads.
	open driver.Open
	// places is what lockd locks, lockd reap and lockd ack can list.
	places []marker.Place
	// passThrough is set if the tool's own lock frees itself, so that lockd takes no lock and gives the state no name.
	passThrough bool
	// bucketScheme is set if the second segment of a name is a bucket that lockd locks lists as SCHEME://BUCKET.
	bucketScheme string
}

// backends has a row for each backend that lockd knows. Any other is passed through with a warning.
var backends = []backend{
	{kind: "s3", open: s3.Open, places: []marker.Place{s3.BucketPlace, s3.TablePlace}, bucketScheme: "s3"},
	{kind: "gcs", open: gcs.Open, places: []marker.Place{gcs.Place}, bucketScheme: "gs"},
	{kind: "azurerm", open: azurerm.Open, places: []marker.Place{azurerm.Place}},
	{kind: "kubernetes", open: kubernetes.Open, places: []marker.Place{kubernetes.Place}},
	{kind: "http", open: gitlab.Open},
	{kind: "pulumi", places: pulumi.Places},
	{kind: "pg", open: pg.Open, passThrough: true},
	{kind: "local", open: needsNoHelp, passThrough: true},
	{kind: "consul", open: needsNoHelp, passThrough: true},
	{kind: "cloud", open: needsNoHelp, passThrough: true},
	{kind: "remote", open: needsNoHelp, passThrough: true},
}

// needsNoHelp is the driver of a backend whose lock frees itself.
func needsNoHelp(driver.Request) (driver.Target, error) { return driver.Target{}, nil }

// lookUp returns the zero row for a kind that is not in the table.
func lookUp(kind string) backend {
	for _, b := range backends {
		if b.kind == kind {
			return b
		}
	}
	return backend{}
}

// Places returns the kinds of place, such as a bucket or a table, in which locks can be listed.
func Places() (places []marker.Place) {
	for _, b := range backends {
		places = append(places, b.places...)
	}
	return places
}

// IsStateName reports whether a lease's name is of the form that a driver gives to a state.
func IsStateName(name string) bool {
	kind, rest, _ := strings.Cut(name, "/")
	b := lookUp(kind)
	return b.kind != "" && !b.passThrough && rest != ""
}

// PlaceOf returns the argument with which lockd locks shows the lock of the state with that name. It is the word PLACE
// if the name does not tell, and "" if the name is not a state's.
func PlaceOf(name string) string {
	kind, rest, _ := strings.Cut(name, "/")
	bucket, _, _ := strings.Cut(rest, "/")
	b := lookUp(kind)
	switch {
	case !IsStateName(name):
		return ""
	case b.bucketScheme == "":
		return "PLACE"
	}
	return b.bucketScheme + "://" + bucket
}

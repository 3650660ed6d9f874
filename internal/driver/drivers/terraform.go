package drivers

import (
	"github.com/lockd/lockd/internal/driver"
	"github.com/lockd/lockd/internal/driver/s3"
)

// terraformBackends has a row for each type of backend that lockd knows. Any other is passed through with a warning.
var terraformBackends = map[string]driver.Open{
	"s3":     s3.Open,
	"local":  needsNoHelp,
	"consul": needsNoHelp,
	"cloud":  needsNoHelp,
	"remote": needsNoHelp,
}

// needsNoHelp is for a backend whose lock frees itself.
func needsNoHelp(driver.Request) (driver.Target, error) { return driver.Target{}, nil }

package drivers

import (
	"github.com/lockd/lockd/internal/driver"
	"github.com/lockd/lockd/internal/driver/azurerm"
	"github.com/lockd/lockd/internal/driver/gcs"
	"github.com/lockd/lockd/internal/driver/gitlab"
	"github.com/lockd/lockd/internal/driver/kubernetes"
	"github.com/lockd/lockd/internal/driver/pg"
	"github.com/lockd/lockd/internal/driver/s3"
)

// terraformBackends has a row for each type of backend that lockd knows. Any other is passed through with a warning.
var terraformBackends = map[string]driver.Open{
	"s3":         s3.Open,
	"gcs":        gcs.Open,
	"azurerm":    azurerm.Open,
	"kubernetes": kubernetes.Open,
	"http":       gitlab.Open,
	"pg":         pg.Open,
	"local":      needsNoHelp,
	"consul":     needsNoHelp,
	"cloud":      needsNoHelp,
	"remote":     needsNoHelp,
}

// needsNoHelp is for a backend whose lock frees itself.
func needsNoHelp(driver.Request) (driver.Target, error) { return driver.Target{}, nil }

// Package example is a whole backend to copy, whose service is a map in memory. Only tests import it.
// docs/internals/adding-a-backend.md goes through the steps.
package example

import (
	"github.com/lockd/lockd/internal/driver"
	"github.com/lockd/lockd/internal/driver/internal/settings"
	"github.com/lockd/lockd/internal/marker"
)

// Open implements [driver.Open].
func Open(r driver.Request) (driver.Target, error) {
	block := settings.Read(r)
	key := block.Required("key")
	err := block.Err()
	if err != nil {
		return driver.Target{}, err
	}
	return marker.Target(r, lockCell{defaultService, key + "/" + r.Workspace}), nil
}

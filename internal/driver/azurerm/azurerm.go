// Package azurerm makes the lock of the azurerm backend free itself.
//
// That lock is an infinite lease on the state's blob, and every write must carry its ID, so the tool has to take it
// itself. lockd finds the lease that its child took, makes it finite, and renews it. Azure then ends it once the run is
// dead, and refuses that run's writes. A lease that may be another process's is left infinite.
package azurerm

import (
	"github.com/lockd/lockd/internal/driver"
	"github.com/lockd/lockd/internal/driver/internal/settings"
	"github.com/lockd/lockd/internal/tfconfig"
)

// workspaceInfix stands between the key and the workspace in a blob's name.
const workspaceInfix = "env:"

// Open implements [driver.Open].
func Open(r driver.Request) (driver.Target, error) {
	block := settings.Read(r)
	state := location{
		Account: block.Required("storage_account_name"), Container: block.Required("container_name"),
		Key: block.Required("key"),
	}
	container, err := openContainer(block, r, state)
	if err != nil {
		return driver.Target{}, err
	}
	blob := state.Key
	if r.Workspace != tfconfig.DefaultWorkspace {
		blob += workspaceInfix + r.Workspace
	}
	l := newLock(container, blob)
	l.owns = ownerOf(state, r.Workspace)
	return driver.Target{Name: l.name, Lock: l, Check: l.check}, nil
}

// location is where a backend keeps its states.
type location struct {
	Account   string `json:"storage_account_name"`
	Container string `json:"container_name"`
	Key       string `json:"key"`
}

func newLock(container *Container, blob string) *lock {
	return &lock{
		name:    driver.Name("azurerm/" + container.address + "/" + blob),
		address: "azurerm://" + container.address + "/" + blob,
		blob:    &stateBlob{container, blob},
	}
}

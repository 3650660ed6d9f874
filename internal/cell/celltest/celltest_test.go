package celltest

import (
	"context"
	"crypto/rand"
	"fmt"
	"testing"
	"time"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/driver"
	"github.com/lockd/lockd/internal/driver/example"
	"github.com/lockd/lockd/internal/marker"
)

// clockless hides the times of a cell's service.
type clockless struct{ cell.Cell }

func (c clockless) Describe() cell.Description {
	described := c.Cell.Describe()
	described.NoWriteTime = true
	return described
}

func (c clockless) Read(ctx context.Context) (cell.Record, error) {
	found, err := c.Cell.Read(ctx)
	found.Written, found.Now = time.Time{}, time.Time{}
	return found, err
}

func (c clockless) Swap(ctx context.Context, old cell.Version, content cell.Content) (cell.Receipt, error) {
	receipt, err := c.Cell.Swap(ctx, old, content)
	return cell.Receipt{Version: receipt.Version}, err
}

func TestCellWithNoClockPasses(t *testing.T) {
	open := func(t *testing.T) cell.Cell {
		config := fmt.Appendf(nil, `{"key": %q}`, rand.Text())
		target, err := example.Open(driver.Request{Config: config, Workspace: "default"})
		if err != nil {
			t.Fatal(err)
		}
		return clockless{target.Lock.(*marker.Marker).Cell}
	}
	Run(t, open, NoClock)
}

package example

import (
	"testing"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/cell/celltest"
)

func TestCell(t *testing.T) {
	celltest.Run(t, func(*testing.T) cell.Cell { return lockCell{newService(), "state"} })
}

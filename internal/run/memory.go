package run

import (
	"time"

	"github.com/lockd/lockd/internal/process"
)

// startUpTime is how long a run takes to start its command, with room to spare.
const startUpTime = 500 * time.Millisecond

// shrinkAfterStartUp lets go of the pages that only the start needed, since a run then mostly waits.
func shrinkAfterStartUp() { time.AfterFunc(startUpTime, process.UnmapProgramPages) }

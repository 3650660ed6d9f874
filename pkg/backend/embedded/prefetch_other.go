//go:build !linux

package embedded

import "os"

func prefetch(*os.File, int64, int64) {}

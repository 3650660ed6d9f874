package embedded

import (
	"os"

	"golang.org/x/sys/unix"
)

// prefetch has the kernel start to read a part of a file, and does not wait.
func prefetch(f *os.File, offset, size int64) {
	_ = unix.Fadvise(int(f.Fd()), offset, size, unix.FADV_WILLNEED) // it is only advice
}

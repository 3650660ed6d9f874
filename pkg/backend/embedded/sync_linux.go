package embedded

import (
	"os"
	"syscall"
)

// syncData leaves out the file's times, which would double the cost of a flush.
func syncData(f *os.File) error {
	return os.NewSyscallError("fdatasync", syscall.Fdatasync(int(f.Fd())))
}

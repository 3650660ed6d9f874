package embedded

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// openWait is how long to wait for the file's lock, which a process that was just killed may still hold.
const openWait = time.Second

// openDatabase opens the database's file, and takes the lock on it that bbolt would.
func openDatabase(dir string, flag int) (*os.File, error) {
	file, err := os.OpenFile(filepath.Join(dir, fileName), flag, 0o600)
	if errors.Is(err, fs.ErrNotExist) && hasJournalOrReceipt(dir) {
		return nil, damaged(dir, fmt.Errorf("%s is missing, and the store's other files are there", fileName))
	}
	if err != nil {
		return nil, err
	}
	err = lockFile(file)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		err = fmt.Errorf("the store in %s is in use by another process: a folder serves one daemon, "+
			"so use that daemon, or stop it, or choose another folder", dir)
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func lockFile(file *os.File) error {
	deadline := time.Now().Add(openWait)
	for {
		err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if !errors.Is(err, syscall.EWOULDBLOCK) || time.Now().After(deadline) {
			return os.NewSyscallError("flock", err)
		}
		time.Sleep(openWait / 50)
	}
}

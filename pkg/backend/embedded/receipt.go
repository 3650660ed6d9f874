package embedded

import (
	"errors"
	"fmt"
	"hash/crc32"
	"os"

	"github.com/lockd/lockd/pkg/backend"
)

// The receipt names the store and the last revision that it has acknowledged. Without it, a journal that has lost its
// end, or a database that was put back to an older copy, would look whole.
//
// It is written after each flush and is not flushed itself, so it costs no wait for the disk. It is exact after a
// kill, and after a power cut it may be behind but never ahead. It is small enough that no write tears it.
const (
	receiptName  = "lockd.receipt"
	idBytes      = 8
	receiptBytes = idBytes + 8 + crc32.Size
)

type receipt struct {
	id       []byte
	revision backend.Revision
}

func readReceipt(path string) (receipt, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return receipt{}, err
	}
	const checked = receiptBytes - crc32.Size
	if len(data) != receiptBytes || bigEndian.Uint32(data[checked:]) != checksum(data[:checked]) {
		return receipt{}, fmt.Errorf("%s is unreadable", receiptName)
	}
	return receipt{data[:idBytes:idBytes], backend.Revision(bigEndian.Uint64(data[idBytes:]))}, nil
}

func (r receipt) writeTo(file *os.File) error {
	data := append(make([]byte, 0, receiptBytes), r.id...)
	data = bigEndian.AppendUint64(data, uint64(r.revision))
	_, err := file.WriteAt(bigEndian.AppendUint32(data, checksum(data)), 0)
	return err
}

// create returns the receipt's file, once that is on disk.
func (r receipt) create(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	err = errors.Join(r.writeTo(file), file.Truncate(receiptBytes), file.Sync(), syncFolder(path))
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

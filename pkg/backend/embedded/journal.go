package embedded

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/lockd/lockd/pkg/backend"
)

// The journal holds the commits since the database's last checkpoint. Its blocks are allocated once and then
// overwritten, so a commit costs one flush of one block, where bbolt's costs two flushes of many.
//
// It is a sequence of frames, one for each group of commits:
//
//	epoch (8 bytes) | CRC-32C of the rest (4) | length of the writes (4) | the store's revision (8) | the writes
//
// The epoch is a random ID. Each checkpoint stores a new one in the database, and frames of any other are ignored.
const (
	journalName  = "lockd.journal"
	journalBytes = 1 << 20

	epochBytes  = 8
	checkedFrom = epochBytes + 4
	frameHeader = checkedFrom + 4 + 8
)

type journal struct {
	path string
	file *os.File
	// epoch is nil while the database holds everything. A checkpoint must then come before the first frame.
	epoch []byte
	// end is the offset of the next frame.
	end    int
	buffer []byte
	// blank is set if a replay found nothing but zeros.
	blank bool
	// flushFailed is set once a flush has failed, after which nobody knows whether the last frame is on disk.
	flushFailed bool
}

func newEpoch() []byte { return randomID(epochBytes) }

func randomID(size int) []byte {
	id := make([]byte, size)
	rand.Read(id)
	return id
}

// replay reads the frames of that epoch into memtable, and returns the revision of the last one, or 0.
// It changes nothing. If it fails, it has still read the frames before the fault.
func (j *journal) replay(epoch []byte, memtable writes) (revision backend.Revision, err error) {
	j.epoch = epoch
	if epoch == nil {
		return 0, nil
	}
	data, err := os.ReadFile(j.path)
	for frame := j.frameAt(data, 0); frame != nil; frame = j.frameAt(data, j.end) {
		err := memtable.decode(frame[frameHeader:])
		if err != nil {
			return revision, fmt.Errorf("%s is damaged at byte %d: %w", journalName, j.end, err)
		}
		revision = backend.Revision(bigEndian.Uint64(frame[frameHeader-8:]))
		j.end += len(frame)
	}
	if err == nil && len(data) != journalBytes {
		err = fmt.Errorf("%s has %d of its %d bytes", journalName, len(data), journalBytes)
	}
	if err != nil {
		return revision, fmt.Errorf("the store was not closed, so its last commits are in its journal; "+
			"keep the folder's files together: %w", err)
	}
	// A power cut can tear only the last frame, which was never acknowledged. So a bad frame is damage only if a good
	// one follows it.
	for at := j.end; at < len(data); at++ {
		if data[at] == epoch[0] && j.frameAt(data, at) != nil {
			return revision, fmt.Errorf("%s is damaged at byte %d, and later commits depend on that one",
				journalName, j.end)
		}
	}
	j.blank = bytes.Count(data, []byte{0}) == len(data)
	return revision, nil
}

// resume puts the replayed frames on disk. It writes them again, since after a flush that failed the kernel keeps
// showing pages that it will never write.
func (j *journal) resume() error {
	if j.epoch == nil {
		return nil
	}
	err := j.open()
	if err != nil {
		return err
	}
	frames := make([]byte, j.end)
	_, err = j.file.ReadAt(frames, 0)
	if err != nil {
		return err
	}
	_, _ = j.file.WriteAt(frames, 0) // a full disk that copies on write may refuse, and the store must open even then
	return syncData(j.file)
}

// frameAt returns nil unless a whole frame starts at offset.
func (j *journal) frameAt(data []byte, offset int) []byte {
	data = data[offset:]
	if len(data) < frameHeader || !bytes.HasPrefix(data, j.epoch) {
		return nil
	}
	size := frameHeader + int(bigEndian.Uint32(data[checkedFrom:]))
	if size > len(data) || bigEndian.Uint32(data[epochBytes:]) != checksum(data[checkedFrom:size]) {
		return nil
	}
	return data[:size]
}

// open makes sure that the file has its full size and is on disk.
func (j *journal) open() error {
	if j.file != nil {
		return nil
	}
	file, err := os.OpenFile(j.path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	info, err := file.Stat()
	if err == nil && info.Size() != journalBytes {
		_, err = file.WriteAt(make([]byte, journalBytes), 0)
	}
	err = errors.Join(err, file.Sync(), syncFolder(j.path))
	if err != nil {
		return errors.Join(err, file.Close())
	}
	j.file = file
	return nil
}

// syncFolder flushes the folder of a new file, so that the file survives a power cut.
func syncFolder(file string) error {
	dir, err := os.Open(filepath.Dir(file))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func (j *journal) hasRoom(size int) bool {
	return j.epoch != nil && j.end+frameHeader+size <= journalBytes
}

// errFlushFailed means that nobody knows whether a frame is on disk.
var errFlushFailed = errors.New("the disk failed to flush")

func (j *journal) append(ws writes, revision backend.Revision) error {
	frame := append(j.buffer[:0], j.epoch...)
	frame = append(frame, make([]byte, 8)...) // the CRC and the length, which are filled in below
	frame = bigEndian.AppendUint64(frame, uint64(revision))
	frame = ws.appendTo(frame)
	bigEndian.PutUint32(frame[checkedFrom:], uint32(len(frame)-frameHeader))
	bigEndian.PutUint32(frame[epochBytes:], checksum(frame[checkedFrom:]))
	j.buffer = frame
	_, err := j.file.WriteAt(frame, int64(j.end))
	if err != nil {
		return err
	}
	err = syncData(j.file)
	if err != nil {
		j.flushFailed = true
		return fmt.Errorf("%w: %w", errFlushFailed, err)
	}
	j.end += len(frame)
	return nil
}

func (j *journal) close() error {
	if j.file == nil {
		return nil
	}
	return j.file.Close()
}

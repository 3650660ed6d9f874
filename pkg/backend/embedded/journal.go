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
// It is a run of frames from its start, one for each group of commits: the mark, a CRC-32C of all that follows it,
// the length of the writes in 4 bytes, the store's revision in 8, and the writes. The mark is random, and each
// checkpoint stores a new one, so the frames of earlier rounds no longer count.
const (
	journalName  = "lockd.journal"
	journalBytes = 1 << 20

	markBytes   = 8
	checkedFrom = markBytes + 4
	frameHeader = checkedFrom + 4 + 8
)

type journal struct {
	path string
	file *os.File
	// mark is nil while the database holds everything. A checkpoint must then come before the first frame.
	mark   []byte
	end    int
	buffer []byte
	// blank is set if a replay found nothing but zeros, and unflushed once nobody knows whether a frame is on disk.
	blank, unflushed bool
}

func newMark() []byte {
	mark := make([]byte, markBytes)
	rand.Read(mark)
	return mark
}

// replay reads the frames that have mark into recent, and returns the revision of the last one, or 0.
// It changes nothing. If it fails, it has still read the frames before the fault.
func (j *journal) replay(mark []byte, recent writes) (revision backend.Revision, err error) {
	j.mark = mark
	if mark == nil {
		return 0, nil
	}
	data, err := os.ReadFile(j.path)
	for frame := j.frameAt(data, 0); frame != nil; frame = j.frameAt(data, j.end) {
		err := recent.decode(frame[frameHeader:])
		if err != nil {
			return revision, fmt.Errorf("%s is damaged at byte %d: %w", journalName, j.end, err)
		}
		revision = backend.Revision(order.Uint64(frame[frameHeader-8:]))
		j.end += len(frame)
	}
	if err == nil && len(data) != journalBytes {
		err = fmt.Errorf("%s has %d of its %d bytes", journalName, len(data), journalBytes)
	}
	if err != nil {
		return revision, fmt.Errorf("the store was not closed, so its last commits are in its journal; "+
			"keep the folder's files together: %w", err)
	}
	// A power cut can tear only the last frame, which nobody was told of. One that others follow was acknowledged.
	for at := j.end; at < len(data); at++ {
		if data[at] == mark[0] && j.frameAt(data, at) != nil {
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
	if j.mark == nil {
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
	if len(data) < frameHeader || !bytes.HasPrefix(data, j.mark) {
		return nil
	}
	size := frameHeader + int(order.Uint32(data[checkedFrom:]))
	if size > len(data) || order.Uint32(data[markBytes:]) != checksum(data[checkedFrom:size]) {
		return nil
	}
	return data[:size]
}

// open makes sure that the file is whole and on disk.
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
	if err := errors.Join(err, file.Sync(), syncFolder(j.path)); err != nil {
		return errors.Join(err, file.Close())
	}
	j.file = file
	return nil
}

// syncFolder lets a new file survive a power cut.
func syncFolder(ofFile string) error {
	dir, err := os.Open(filepath.Dir(ofFile))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func (j *journal) hasRoom(size int) bool {
	return j.mark != nil && j.end+frameHeader+size <= journalBytes
}

// errUnflushed means that nobody knows whether a frame is on disk.
var errUnflushed = errors.New("the disk failed to flush")

func (j *journal) append(ws writes, revision backend.Revision) error {
	frame := append(append(j.buffer[:0], j.mark...), make([]byte, 8)...)
	frame = ws.appendTo(order.AppendUint64(frame, uint64(revision)))
	order.PutUint32(frame[checkedFrom:], uint32(len(frame)-frameHeader))
	order.PutUint32(frame[markBytes:], checksum(frame[checkedFrom:]))
	j.buffer = frame
	if _, err := j.file.WriteAt(frame, int64(j.end)); err != nil {
		return err
	}
	err := syncData(j.file)
	if err != nil {
		j.unflushed = true
		return fmt.Errorf("%w: %w", errUnflushed, err)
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

package backup

import (
	"archive/tar"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"hash"
	"io"
	"time"
)

// Writer writes a backup: each [Name], followed by the content of those of its versions that have any.
type Writer struct {
	tar    *tar.Writer
	sum    hash.Hash
	madeAt time.Time
	names  int
	// unwritten is how many bytes of the current file its header has promised and Content has not written.
	unwritten int64
}

// NewWriter writes the header, to which it adds the format and the time.
func NewWriter(to io.Writer, header Header) (*Writer, error) {
	header.Format, header.MadeAt = format, time.Now().UTC()
	w := &Writer{sum: sha256.New(), madeAt: header.MadeAt}
	w.tar = tar.NewWriter(io.MultiWriter(to, w.sum))
	return w, writeJSON(w, headerFile, header)
}

// Name begins the next name, which must sort above the last.
func (w *Writer) Name(n Name) error {
	w.names++
	return writeJSON(w, nameFile(w.names), n)
}

// Content writes the file of the name's next version.
func (w *Writer) Content(v Version, stored io.Reader) error {
	err := w.begin(v.file(w.names), v.Stored)
	if err != nil {
		return err
	}
	n, err := io.Copy(w.tar, stored)
	w.unwritten = v.Stored - n
	return err
}

// Close ends a complete backup with its checksum.
func (w *Writer) Close() error {
	err := w.begin(sumFile, sumBytes)
	if err != nil {
		return err
	}
	_, err = io.WriteString(w.tar, sumText(w.sum))
	if err != nil {
		return err
	}
	return w.tar.Close()
}

const sumBytes = 2*sha256.Size + 1

func sumText(sum hash.Hash) string { return hex.EncodeToString(sum.Sum(nil)) + "\n" }

// Fail ends an incomplete backup with its cause, if the destination still takes writes.
func (w *Writer) Fail(cause error) {
	// tar cannot begin a file before the last has its full size.
	zeros := make([]byte, 32<<10)
	for w.unwritten > 0 {
		n := min(w.unwritten, int64(len(zeros)))
		_, _ = w.tar.Write(zeros[:n]) // the writer keeps its error
		w.unwritten -= n
	}
	_ = w.write(failureFile, []byte(cause.Error()))
}

func (w *Writer) begin(file string, size int64) error {
	return w.tar.WriteHeader(&tar.Header{Name: file, Size: size, Mode: 0o600, ModTime: w.madeAt})
}

func (w *Writer) write(file string, data []byte) error {
	err := w.begin(file, int64(len(data)))
	if err == nil {
		_, err = w.tar.Write(data)
	}
	return err
}

func writeJSON[T Header | Name](w *Writer, file string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return w.write(file, append(data, '\n'))
}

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
	// owed is what the open file still lacks.
	owed int64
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
	if err := w.begin(v.file(w.names), v.Stored); err != nil {
		return err
	}
	n, err := io.Copy(w.tar, stored)
	w.owed = v.Stored - n
	return err
}

// Close ends a whole backup.
func (w *Writer) Close() error {
	if err := w.begin(sumFile, sumBytes); err != nil {
		return err
	}
	if _, err := io.WriteString(w.tar, sumText(w.sum)); err != nil {
		return err
	}
	return w.tar.Close()
}

const sumBytes = 2*sha256.Size + 1

func sumText(sum hash.Hash) string { return hex.EncodeToString(sum.Sum(nil)) + "\n" }

// Fail tells the reader why the backup ends here, if it can still be told.
func (w *Writer) Fail(cause error) {
	for zeros := make([]byte, 32<<10); w.owed > 0; w.owed -= int64(len(zeros)) {
		_, _ = w.tar.Write(zeros[:min(w.owed, int64(len(zeros)))]) // the writer keeps its error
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

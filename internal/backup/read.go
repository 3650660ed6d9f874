package backup

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"

	"github.com/lockd/lockd/pkg/lease"
)

const (
	// maxJSON is above a full history in which every character needs an escape.
	maxJSON = 32 << 20
	// maxVersions is above what any policy keeps.
	maxVersions = 400
	tarBlock    = 512
)

// Reader reads a backup. Nothing that it returns is verified until [Reader.Next] has returned io.EOF.
// A fault in the backup itself is a [*lease.InvalidError].
type Reader struct {
	Header
	// Summary covers what has been read so far.
	Summary Summary

	source *source
	tar    *tar.Reader
	name   Name
	// unread has the versions of the current name whose files are still to come.
	unread []Version
}

// source hashes what is read, and records an error of reading, so that it is not taken for damage.
type source struct {
	io.Reader
	sum hash.Hash
	err error
}

func (s *source) Read(p []byte) (int, error) {
	n, err := s.Reader.Read(p)
	s.sum.Write(p[:n])
	if err != nil && err != io.EOF {
		s.err = err
	}
	return n, err
}

func refuse(format string, args ...any) error {
	return &lease.InvalidError{Reason: fmt.Sprintf(format, args...)}
}

// explain returns the error of reading if there was one, and else reports err as a fault in the backup.
func (r *Reader) explain(err error) error {
	switch {
	case r.source.err != nil:
		return r.source.err
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return refuse("the backup is truncated: it ends before its checksum")
	}
	return refuse("the backup is damaged: %.200s", err.Error())
}

// NewReader reads the header, and refuses a newer format.
func NewReader(from io.Reader) (*Reader, error) {
	r := &Reader{source: &source{Reader: from, sum: sha256.New()}}
	r.tar = tar.NewReader(r.source)
	file, err := r.tar.Next()
	if r.source.err != nil {
		return nil, r.source.err
	}
	if err != nil || file.Name != headerFile {
		return nil, refuse("this is not a lockd backup, or its start is truncated or damaged; " +
			"if it has been compressed, unpack it first")
	}
	data, err := r.readSmallFile(file)
	if err != nil {
		return nil, err
	}
	// The format is read alone, since the other fields of a newer header may not decode.
	var only struct{ Format int }
	err = json.Unmarshal(data, &only)
	if err == nil && only.Format > format {
		return nil, refuse("the backup has format %d and this lockd reads up to %d: upgrade lockd", only.Format, format)
	}
	err = json.Unmarshal(data, &r.Header)
	if err != nil || r.Format < 1 {
		return nil, r.explain(errors.New("its header is unreadable"))
	}
	r.Summary = Summary{MadeAt: r.MadeAt, Keys: []string{}, Damaged: []Damaged{}}
	return r, nil
}

func (r *Reader) readSmallFile(file *tar.Header) ([]byte, error) {
	if file.Size > maxJSON {
		return nil, r.explain(fmt.Errorf("%s is too large", file.Name))
	}
	data, err := io.ReadAll(r.tar)
	if err != nil {
		return nil, r.explain(err)
	}
	return data, nil
}

func (r *Reader) nextFile() (*tar.Header, error) {
	file, err := r.tar.Next()
	if err != nil {
		return nil, r.explain(err)
	}
	if file.Name == failureFile {
		cause, _ := r.readSmallFile(file) // it has failed either way
		return nil, refuse("the backup could not be finished: %.1000s", cause)
	}
	return file, nil
}

// Next returns the next name, or io.EOF once the whole backup has been verified.
func (r *Reader) Next() (Name, error) {
	for len(r.unread) > 0 {
		_, err := r.Content()
		if err != nil {
			return Name{}, err
		}
	}
	file, err := r.nextFile()
	switch {
	case err != nil:
		return Name{}, err
	case file.Name == sumFile:
		return Name{}, r.verifyEnd()
	case file.Name != nameFile(r.Summary.Names+1):
		return Name{}, r.explain(fmt.Errorf("%q is out of place", file.Name))
	}
	data, err := r.readSmallFile(file)
	if err != nil {
		return Name{}, err
	}
	var next Name
	err = json.Unmarshal(data, &next)
	if err != nil || !next.isValidAfter(r.name) {
		return Name{}, r.explain(fmt.Errorf("%s is not as lockd writes it", file.Name))
	}
	r.name = next
	r.Summary.add(next)
	for _, v := range next.Versions {
		if v.Stored > 0 {
			r.unread = append(r.unread, v)
		}
	}
	return next, nil
}

// isValidAfter checks that names and versions ascend, and that the current version is listed and was accepted.
func (n Name) isValidAfter(previous Name) bool {
	listsCurrent := n.Current == 0
	var lastNumber uint64
	for _, v := range n.Versions {
		if v.Number <= lastNumber || v.Stored < 0 {
			return false
		}
		if v.Number == n.Current && v.Refused == "" {
			listsCurrent = true
		}
		lastNumber = v.Number
	}
	return listsCurrent && n.Name > previous.Name && lease.CheckName(n.Name) == nil && len(n.Versions) <= maxVersions
}

// Content returns the file of the name's next version that has one. It is valid until the next call.
func (r *Reader) Content() (io.Reader, error) {
	v := r.unread[0]
	r.unread = r.unread[1:]
	file, err := r.nextFile()
	if err != nil {
		return nil, err
	}
	if file.Name != v.file(r.Summary.Names) || file.Size != v.Stored {
		return nil, r.explain(fmt.Errorf("%q is not version %d of %s", file.Name, v.Number, r.name.Name))
	}
	return content{r}, nil
}

type content struct{ r *Reader }

func (c content) Read(p []byte) (int, error) {
	n, err := c.r.tar.Read(p)
	if err != nil && err != io.EOF { //nolint:errorlint // a broken connection wraps EOF too
		err = c.r.explain(err)
	}
	return n, err
}

// verifyEnd compares the checksum and tar's padding as raw bytes, so that no byte of a backup goes unchecked.
// It returns io.EOF if they match.
func (r *Reader) verifyEnd() error {
	want := make([]byte, 3*tarBlock)
	copy(want, sumText(r.source.sum))
	got, err := io.ReadAll(io.LimitReader(r.source, int64(len(want))+1))
	switch {
	case err != nil || len(got) < len(want):
		return r.explain(io.ErrUnexpectedEOF)
	case len(got) > len(want):
		return r.explain(errors.New("there is more after its end"))
	case !bytes.Equal(got, want):
		return r.explain(errors.New("its checksum does not match"))
	}
	return io.EOF
}

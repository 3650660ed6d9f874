package backup

import (
	"bufio"
	"io"
)

// Verify reads a backup to its end, and says what it holds if all of it is intact.
func Verify(from io.Reader) (Summary, error) {
	r, err := NewReader(from)
	if err != nil {
		return Summary{}, err
	}
	return r.readToEnd()
}

func (r *Reader) readToEnd() (Summary, error) {
	for {
		_, err := r.Next()
		if err == io.EOF { //nolint:errorlint // a broken connection wraps EOF too
			return r.Summary, nil
		}
		if err != nil {
			return Summary{}, err
		}
	}
}

// Copy passes on to w the backup that source writes, and verifies it on the way.
// It tells progress how many bytes have come, and an estimate of the total.
func Copy(w io.Writer, source func(io.Writer) error, progress func(done, total int64)) (Summary, error) {
	from, to := io.Pipe()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		to.CloseWithError(source(to))
	}()
	defer func() {
		from.Close()
		<-ended
	}()
	tee := &progressWriter{Writer: w, report: progress}
	r, err := NewReader(bufio.NewReaderSize(io.TeeReader(from, tee), 256<<10))
	if err != nil {
		return Summary{}, err
	}
	tee.total = r.Bytes
	return r.readToEnd()
}

type progressWriter struct {
	io.Writer
	done, total int64
	report      func(done, total int64)
}

func (p *progressWriter) Write(data []byte) (int, error) {
	p.done += int64(len(data))
	p.report(p.done, p.total)
	return p.Writer.Write(data)
}

package state

// splitWriter cuts a stream into pieces of one size. Close emits the last piece, which may be shorter.
type splitWriter struct {
	size int
	// emit may keep the piece.
	emit  func(piece []byte, last bool) error
	piece []byte
}

func (w *splitWriter) Write(p []byte) (int, error) {
	rest := p
	for len(rest) > 0 {
		// A full piece waits for the next byte, since only that shows that it is not the last.
		if len(w.piece) == w.size {
			err := w.emit(w.piece, false)
			if err != nil {
				return 0, err
			}
			w.piece = make([]byte, 0, w.size+tagBytes) // with room to encrypt it in place
		}
		n := min(len(rest), w.size-len(w.piece))
		w.piece = append(w.piece, rest[:n]...)
		rest = rest[n:]
	}
	return len(p), nil
}

func (w *splitWriter) Close() error { return w.emit(w.piece, true) }

// joinReader reads a sequence of pieces as one stream.
type joinReader struct {
	// next returns io.EOF after the last piece.
	next  func() ([]byte, error)
	piece []byte
	err   error
}

func (r *joinReader) Read(p []byte) (int, error) {
	for len(r.piece) == 0 && r.err == nil {
		r.piece, r.err = r.next()
	}
	if r.err != nil {
		return 0, r.err
	}
	n := copy(p, r.piece)
	r.piece = r.piece[n:]
	return n, nil
}

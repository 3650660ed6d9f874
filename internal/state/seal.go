package state

import (
	"crypto/aes"
	"crypto/cipher"
	"encoding/binary"
	"fmt"
	"io"
)

// An encrypted blob is its gzip stream cut into segments, each under AES-256-GCM: the STREAM construction of Hoang,
// Reyhanitabar, Rogaway and Vizár. The blob's own key comes from its name and a random salt, and a segment's nonce
// is its position and whether it is the last. So a segment opens nowhere else, and a blob cannot be cut short.
const (
	segmentBytes = 64 << 10
	tagBytes     = 16
)

// segments is the cipher of one blob, and the position in it.
type segments struct {
	cipher.AEAD
	position uint64
}

func (k key) segments(name, salt string) *segments {
	block, err := aes.NewCipher(k.derive(salt, "state of "+name))
	if err != nil {
		panic(err) // only a length could be wrong
	}
	aead, err := cipher.NewGCM(block)
	if err != nil {
		panic(err)
	}
	return &segments{AEAD: aead}
}

func (s *segments) nextNonce(last bool) []byte {
	nonce := make([]byte, s.NonceSize())
	binary.BigEndian.PutUint64(nonce, s.position)
	if s.position++; last {
		nonce[len(nonce)-1] = 1
	}
	return nonce
}

// cutter passes on what is written to it in pieces of one size. Close passes on the last, which may be shorter.
type cutter struct {
	size int
	// pass may keep the piece.
	pass  func(piece []byte, last bool) error
	piece []byte
}

func (c *cutter) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		if len(c.piece) == c.size {
			if err := c.pass(c.piece, false); err != nil {
				return 0, err
			}
			c.piece = make([]byte, 0, c.size+tagBytes)
		}
		n := min(len(rest), c.size-len(c.piece))
		c.piece, rest = append(c.piece, rest[:n]...), rest[n:]
	}
	return len(p), nil
}

func (c *cutter) Close() error { return c.pass(c.piece, true) }

// joiner reads a row of pieces as one stream.
type joiner struct {
	// next returns io.EOF after the last piece.
	next  func() ([]byte, error)
	piece []byte
	err   error
}

func (j *joiner) Read(p []byte) (int, error) {
	for len(j.piece) == 0 && j.err == nil {
		j.piece, j.err = j.next()
	}
	if j.err != nil {
		return 0, j.err
	}
	n := copy(p, j.piece)
	j.piece = j.piece[n:]
	return n, nil
}

func (s *segments) encryptTo(w io.Writer) io.WriteCloser {
	return &cutter{size: segmentBytes, pass: func(plain []byte, last bool) error {
		_, err := w.Write(s.Seal(plain[:0], s.nextNonce(last), plain, nil))
		return err
	}}
}

// decrypt reads a blob of that many bytes. It gives out no byte before its segment has been verified.
func (s *segments) decrypt(r io.Reader, left int64) io.Reader {
	buffer := make([]byte, min(left, segmentBytes+tagBytes))
	return &joiner{next: func() ([]byte, error) {
		if left == 0 {
			return nil, io.EOF
		}
		sealed := buffer[:min(left, int64(len(buffer)))]
		if _, err := io.ReadFull(r, sealed); err != nil {
			return nil, err
		}
		left -= int64(len(sealed))
		plain, err := s.Open(sealed[:0], s.nextNonce(left == 0), sealed, nil)
		if err != nil {
			return nil, fmt.Errorf("encrypted segment %d is not what was written there", s.position-1)
		}
		return plain, nil
	}}
}

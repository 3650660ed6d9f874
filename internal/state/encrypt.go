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
// is its position and whether it is the last. So a segment that is moved, or a blob that is cut short, fails to
// decrypt.
const (
	segmentBytes = 64 << 10
	tagBytes     = 16
)

// streamCipher encrypts or decrypts the segments of one blob, in order.
type streamCipher struct {
	cipher.AEAD
	position uint64
}

func (k key) cipherFor(name, salt string) *streamCipher {
	block, err := aes.NewCipher(k.derive(salt, "state of "+name))
	if err != nil {
		panic(err) // only a length could be wrong
	}
	aead, err := cipher.NewGCM(block)
	if err != nil {
		panic(err)
	}
	return &streamCipher{AEAD: aead}
}

func (s *streamCipher) nextNonce(last bool) []byte {
	nonce := make([]byte, s.NonceSize())
	binary.BigEndian.PutUint64(nonce, s.position)
	s.position++
	if last {
		nonce[len(nonce)-1] = 1
	}
	return nonce
}

func (s *streamCipher) encryptTo(w io.Writer) io.WriteCloser {
	return &splitWriter{size: segmentBytes, emit: func(plain []byte, last bool) error {
		_, err := w.Write(s.Seal(plain[:0], s.nextNonce(last), plain, nil))
		return err
	}}
}

// decrypt reads a blob that has left bytes. It gives out no byte before its segment has been verified.
func (s *streamCipher) decrypt(r io.Reader, left int64) io.Reader {
	buffer := make([]byte, min(left, segmentBytes+tagBytes))
	return &joinReader{next: func() ([]byte, error) {
		if left == 0 {
			return nil, io.EOF
		}
		sealed := buffer[:min(left, int64(len(buffer)))]
		_, err := io.ReadFull(r, sealed)
		if err != nil {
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

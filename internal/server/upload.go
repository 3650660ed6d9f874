package server

import (
	"bytes"
	"crypto/md5"
	"hash"
	"io"
	"net/http"

	"github.com/lockd/lockd/internal/state"
)

// upload reads a large request body. It ends with [io.EOF] only if the whole body came, and matches its Content-MD5.
type upload struct {
	*call
	server *Server
	// cutOffMessage starts the error for a body that ends early.
	cutOffMessage string
	md5           hash.Hash
	// wantMD5 is nil if the caller sent no digest.
	wantMD5 []byte
	// transfer is nil until the upload has been given its memory.
	transfer *transfer
}

var _ state.Queued = (*upload)(nil)

// newUpload returns a call's body. The handler must call its end.
func (s *Server) newUpload(c *call, cutOffMessage string) *upload {
	return &upload{call: c, server: s, cutOffMessage: cutOffMessage, md5: md5.New()}
}

// WaitForMemory queues for the upload's memory, unless it has that already.
func (u *upload) WaitForMemory() (err error) {
	if u.transfer == nil {
		setDeadline := http.NewResponseController(u.w).SetReadDeadline
		u.transfer, err = u.server.beginTransfer(u.call, &u.server.uploads, u.states.TransferBytes(), setDeadline)
	}
	return err
}

func (u *upload) Read(p []byte) (int, error) {
	err := u.WaitForMemory()
	if err != nil {
		return 0, err
	}
	u.throttles.transfers.wait()
	n, err := u.transfer.move(p, u.Body.Read)
	if u.wantMD5 != nil {
		u.md5.Write(p[:n])
	}
	u.uploading = err == nil
	switch {
	case err == nil:
		return n, nil
	case isStatusError(err):
		return n, err
	case err != io.EOF: //nolint:errorlint // a broken connection wraps EOF too
		return n, invalid("%s: %v", u.cutOffMessage, err)
	case u.wantMD5 != nil && !bytes.Equal(u.md5.Sum(nil), u.wantMD5):
		return n, invalid("the state does not match its Content-MD5, so nothing was stored")
	}
	u.clearReadTimeout()
	return n, io.EOF
}

func (u *upload) end() {
	if u.transfer != nil {
		u.transfer.end()
	}
}

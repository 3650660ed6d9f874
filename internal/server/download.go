package server

import (
	"maps"
	"net/http"
	"strconv"

	"github.com/lockd/lockd/internal/state"
)

// smallStateBytes fits a socket's buffer, so such a download holds no memory for long, and need not queue for it.
const smallStateBytes = 16 << 10

func (s *Server) sendState(c *call, content state.Content) error {
	body := &download{call: c, headers: http.Header{
		"Content-Type":   {"application/json"},
		"Content-Length": {strconv.FormatInt(content.Size, 10)},
		"State-Version":  {strconv.FormatUint(content.Number, 10)},
	}}
	if content.Size > smallStateBytes {
		setDeadline := http.NewResponseController(c.w).SetWriteDeadline
		var err error
		body.transfer, err = s.beginTransfer(c, &s.downloads, c.states.TransferBytes(), setDeadline)
		if err != nil {
			return err
		}
		defer body.transfer.end()
	}
	err := content.Send(c.Context(), body)
	if err != nil && body.started {
		s.options.Log.Warn("a read of state broke off", "name", c.name, "version", content.Number, "error", err)
		panic(http.ErrAbortHandler) // the status has been sent; the caller sees a body shorter than its Content-Length
	}
	return err
}

// download writes a large response. It sends the headers only with the first bytes, so that a failure before those
// can still be answered as an error.
type download struct {
	*call
	headers http.Header
	started bool
	// transfer is nil for a download that does not queue for memory.
	transfer *transfer
}

func (d *download) Write(p []byte) (int, error) {
	d.throttles.transfers.wait()
	if !d.started {
		d.started = true
		maps.Copy(d.w.Header(), d.headers)
	}
	if d.transfer != nil {
		return d.transfer.move(p, d.w.Write)
	}
	d.setWriteTimeout(stallTimeout)
	return d.w.Write(p)
}

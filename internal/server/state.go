package server

import (
	"bytes"
	"cmp"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"hash"
	"io"
	"maps"
	"net/http"
	"strconv"
	"time"

	"github.com/lockd/lockd/internal/parse"
	"github.com/lockd/lockd/internal/state"
	"github.com/lockd/lockd/internal/text"
	"github.com/lockd/lockd/pkg/lease"
)

const (
	// stallTimeout ends a transfer of state that makes no progress.
	stallTimeout = 2 * time.Minute
	// smallState fits a socket's buffer, so its download holds no memory for long, and need not queue.
	smallState = 16 << 10
)

func (s *Server) terraformRead(c *call) error {
	content, err := c.terraformState()
	if err != nil {
		return err
	}
	return s.sendState(c, content)
}

// terraformReadSpent tells a lease that has ended if it has no state to read, and never shows it one.
func terraformReadSpent(c *call) error {
	_, err := c.terraformState()
	return cmp.Or[error](err, errSpent)
}

func (c *call) terraformState() (state.Content, error) {
	// The state is found first: if it is a successor's, the check that follows is sure to see the lease ended.
	content, err := c.states.Find(c.Context(), c.name, 0)
	if secret := c.runSecret(); secret != "" && err == nil {
		var hidden bool
		if hidden, err = c.leases.HidesState(c.Context(), c.name, secret); hidden {
			err = fmt.Errorf("%w: there was none under this lease, which has ended", state.ErrNone)
		}
	}
	return content, err
}

func (s *Server) readVersion(c *call) error {
	number, err := c.number("version")
	if err != nil {
		return err
	}
	content, err := c.states.Find(c.Context(), c.name, number)
	if err != nil {
		return err
	}
	return s.sendState(c, content)
}

func (s *Server) sendState(c *call, content state.Content) error {
	body := &bodyWriter{call: c, headers: http.Header{
		"Content-Type":   {"application/json"},
		"Content-Length": {strconv.FormatInt(content.Size, 10)},
		"State-Version":  {strconv.FormatUint(content.Number, 10)},
	}}
	if content.Size > smallState {
		setDeadline := http.NewResponseController(c.w).SetWriteDeadline
		var err error
		body.transfer, err = s.admit(c, &s.downloads, c.states.TransferBytes(), setDeadline)
		if err != nil {
			return err
		}
		defer body.transfer.end()
	}
	err := content.Send(c.Context(), body)
	if err != nil && body.started {
		s.options.Log.Warn("a read of state broke off", "name", c.name, "version", content.Number, "error", err)
		panic(http.ErrAbortHandler) // the caller is left short of Content-Length
	}
	return err
}

// bodyWriter sends the headers with the first bytes, so that an earlier failure can still be a problem.
type bodyWriter struct {
	*call
	headers http.Header
	started bool
	// transfer is nil unless the download has queued for its memory.
	transfer *transfer
}

func (w *bodyWriter) Write(p []byte) (int, error) {
	w.lanes.transfers.pass()
	if !w.started {
		w.started = true
		maps.Copy(w.w.Header(), w.headers)
	}
	if w.transfer != nil {
		return w.transfer.move(p, w.w.Write)
	}
	_ = http.NewResponseController(w.w).SetWriteDeadline(time.Now().Add(stallTimeout)) // only a test's recorder cannot
	return w.w.Write(p)
}

func (s *Server) terraformWrite(c *call) error {
	number, err := s.writeState(c)
	return s.answerWrite(c, number, err)
}

func (s *Server) restoreVersion(c *call) error {
	source, err := c.number("version")
	if err != nil || source == 0 {
		return cmp.Or(err, invalid("say which version to restore, as in ?version=7"))
	}
	number, err := c.states.Revive(c.Context(), c.name, c.claim(""), source)
	if errors.Is(err, state.ErrNone) {
		return err
	}
	return s.answerWrite(c, number, err)
}

func (s *Server) rekey(c *call) error {
	count, err := c.states.Rekey(c.Context(), c.name)
	if count > 0 {
		s.options.Log.Info("state rekeyed", "name", c.name, "versions", count)
	}
	return answer(c, struct {
		Rekeyed int `json:"rekeyed"`
	}{count}, err)
}

func (s *Server) purge(c *call) error {
	version, versionErr := c.number("version")
	keep, keepErr := c.number("keep")
	refused, err := parse.Switch(cmp.Or(c.query.Get("refused"), "false"))
	if err != nil {
		return invalid("refused: %v", err)
	}
	err = cmp.Or(versionErr, keepErr)
	if err != nil {
		return err
	}
	if c.query.Has("version") && (version == 0 || len(c.query) > 1) {
		return invalid("version is a number from 1 up, and goes with neither keep nor refused")
	}
	purged, err := c.states.Purge(c.Context(), c.name, state.Purge{Version: version, Keep: int(keep), Refused: refused})
	if purged.Versions > 0 {
		s.options.Log.Info("state purged", "name", c.name, "versions", purged.Versions, "identity", c.caller.Identity())
	}
	return answer(c, purged, err)
}

func (s *Server) answerWrite(c *call, number uint64, err error) error {
	s.options.Metrics.Wrote(err)
	if _, refused := errors.AsType[*lease.HeldError](err); refused {
		p := problemOf(err)
		p.Version = number
		p.Detail += fmt.Sprintf(" The write is kept: lockd state get %s --version %d", text.Printable(text.ShellWord(c.name)), number)
		s.logProblem(c, p)
		sendProblem(c, p)
		return nil
	}
	if err == nil {
		c.w.Header().Set("State-Version", strconv.FormatUint(number, 10))
		s.options.Log.Info("state written", "name", c.name, "version", number)
	}
	return err
}

func (s *Server) writeState(c *call) (uint64, error) {
	c.uploading = true
	if err := c.states.CheckSize(c.ContentLength); err != nil {
		return 0, err
	}
	if encoding := c.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return 0, invalid("the state has Content-Encoding %.20q; send it as it is", encoding)
	}
	body := s.upload(c, "the state was cut off, so nothing was stored")
	defer body.end()
	if header := c.Header.Get("Content-MD5"); header != "" {
		var err error
		if body.want, err = base64.StdEncoding.DecodeString(header); err != nil || len(body.want) != md5.Size {
			return 0, invalid("Content-MD5 is not the base64 of an MD5 digest")
		}
	}
	return c.states.Write(c.Context(), c.name, c.claim(c.lockID()), body)
}

// bodyReader ends cleanly only if the whole body came, and matches its Content-MD5.
type bodyReader struct {
	*call
	server *Server
	cutOff string
	md5    hash.Hash
	want   []byte
	// transfer is nil until the upload has its turn.
	transfer *transfer
}

// upload returns the call's body, which the caller ends.
func (s *Server) upload(c *call, cutOff string) *bodyReader {
	return &bodyReader{call: c, server: s, cutOff: cutOff, md5: md5.New()}
}

// AwaitTurn implements [state.Queued].
func (r *bodyReader) AwaitTurn() (err error) {
	if r.transfer == nil {
		setDeadline := http.NewResponseController(r.w).SetReadDeadline
		r.transfer, err = r.server.admit(r.call, &r.server.uploads, r.states.TransferBytes(), setDeadline)
	}
	return err
}

func (r *bodyReader) end() {
	if r.transfer != nil {
		r.transfer.end()
	}
}

func (r *bodyReader) Read(p []byte) (int, error) {
	err := r.AwaitTurn()
	if err != nil {
		return 0, err
	}
	r.lanes.transfers.pass()
	n, err := r.transfer.move(p, r.Body.Read)
	if r.want != nil {
		r.md5.Write(p[:n])
	}
	r.uploading = err == nil
	switch {
	case err == nil:
		return n, nil
	case isRefusal(err):
		return n, err
	case err != io.EOF: //nolint:errorlint // a broken connection wraps EOF too
		return n, invalid("%s: %v", r.cutOff, err)
	case r.want != nil && !bytes.Equal(r.md5.Sum(nil), r.want):
		return n, invalid("the state does not match its Content-MD5, so nothing was stored")
	}
	_ = r.transfer.setDeadline(time.Time{}) // only a test's recorder cannot
	return n, io.EOF
}

func (s *Server) terraformDelete(c *call) error {
	err := c.states.Delete(c.Context(), c.name, c.claim(c.lockID()))
	s.options.Metrics.Wrote(err)
	if err == nil {
		s.options.Log.Info("state deleted", "name", c.name)
	}
	return err
}

func (*Server) versions(c *call) error {
	limit, err := c.number("limit")
	if err != nil {
		return err
	}
	versions, err := c.states.Versions(c.Context(), c.name, int(limit))
	return answer(c, versions, err)
}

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

	"github.com/lockd/lockd/internal/state"
	"github.com/lockd/lockd/internal/text"
	"github.com/lockd/lockd/pkg/lease"
)

// stallTimeout ends a transfer of state that makes no progress.
const stallTimeout = 2 * time.Minute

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
}

func (w *bodyWriter) Write(p []byte) (int, error) {
	w.lanes.transfers.pass()
	if !w.started {
		w.started = true
		maps.Copy(w.w.Header(), w.headers)
	}
	_ = http.NewResponseController(w.w).SetWriteDeadline(time.Now().Add(stallTimeout)) // only a test's recorder cannot
	return w.w.Write(p)
}

func (s *Server) terraformWrite(c *call) error {
	number, err := writeState(c)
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

func writeState(c *call) (uint64, error) {
	c.uploading = true
	if err := c.states.CheckSize(c.ContentLength); err != nil {
		return 0, err
	}
	if encoding := c.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return 0, invalid("the state has Content-Encoding %.20q; send it as it is", encoding)
	}
	body := &bodyReader{call: c, cutOff: "the state was cut off, so nothing was stored", md5: md5.New()}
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
	cutOff string
	md5    hash.Hash
	want   []byte
}

func (r *bodyReader) Read(p []byte) (int, error) {
	r.lanes.transfers.pass()
	deadlines := http.NewResponseController(r.w)
	_ = deadlines.SetReadDeadline(time.Now().Add(stallTimeout)) // only a test's recorder cannot
	n, err := r.Body.Read(p)
	if r.want != nil {
		r.md5.Write(p[:n])
	}
	switch r.uploading = err == nil; {
	case err == nil:
		return n, nil
	case err != io.EOF:
		return n, invalid("%s: %v", r.cutOff, err)
	case r.want != nil && !bytes.Equal(r.md5.Sum(nil), r.want):
		return n, invalid("the state does not match its Content-MD5, so nothing was stored")
	}
	_ = deadlines.SetReadDeadline(time.Time{})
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

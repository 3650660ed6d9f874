package server

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"

	"github.com/lockd/lockd/internal/parse"
	"github.com/lockd/lockd/internal/state"
	"github.com/lockd/lockd/internal/text"
	"github.com/lockd/lockd/pkg/lease"
)

// This file has the routes of lockd's own API for the versions of a state.

func listVersions(c *call) error {
	limit, err := c.queryNumber("limit")
	if err != nil {
		return err
	}
	versions, err := c.states.Versions(c.Context(), c.name, int(limit))
	return answer(c, versions, err)
}

func (s *Server) readVersion(c *call) error {
	number, err := c.queryNumber("version")
	if err != nil {
		return err
	}
	content, err := c.states.Find(c.Context(), c.name, number)
	if err != nil {
		return err
	}
	return s.sendState(c, content)
}

func (s *Server) restoreVersion(c *call) error {
	source, err := c.queryNumber("version")
	if err != nil {
		return err
	}
	if source == 0 {
		return invalid("say which version to restore, as in ?version=7")
	}
	number, err := c.states.RestoreVersion(c.Context(), c.name, c.claim(""), source)
	if errors.Is(err, state.ErrNone) {
		return err
	}
	return s.answerWrite(c, number, err)
}

// answerWrite reports a write of state that made the version number. A write that the fence refused is kept as a
// version too, and the caller is told where to find it.
func (s *Server) answerWrite(c *call, number uint64, err error) error {
	s.options.Metrics.Wrote(err)
	_, refused := errors.AsType[*lease.HeldError](err)
	if refused {
		name := text.Printable(text.ShellWord(c.name))
		p := problemOf(err)
		p.Version = number
		p.Detail += fmt.Sprintf(" The write is kept: lockd state get %s --version %d", name, number)
		s.logProblem(c, p)
		sendProblem(c, p)
		return nil
	}
	if err != nil {
		return err
	}
	c.w.Header().Set("State-Version", strconv.FormatUint(number, 10))
	s.options.Log.Info("state written", "name", c.name, "version", number)
	return nil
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
	// Unlike other flags, one that deletes data is not turned on by its bare name.
	refused, err := parse.Switch(cmp.Or(c.query.Get("refused"), "false"))
	if err != nil {
		return invalid("refused: %v", err)
	}
	version, versionErr := c.queryNumber("version")
	keep, keepErr := c.queryNumber("keep")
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

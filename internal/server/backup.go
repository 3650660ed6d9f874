package server

import (
	"bufio"
	"net/http"
)

func (s *Server) backUp(c *call) error {
	damaged := c.query.Get("damaged")
	if damaged != "" && damaged != "skip" {
		return invalid(`damaged is %.40q; it must be "skip", or left out`, damaged)
	}
	body := &download{call: c, headers: http.Header{"Content-Type": {"application/x-tar"}}}
	buffered := bufio.NewWriterSize(body, 64<<10)
	err := c.states.Backup(c.Context(), buffered, damaged == "skip")
	if err == nil {
		err = buffered.Flush()
	}
	s.options.Metrics.BackedUp(err)
	if err == nil {
		s.options.Log.Info("backup made", "identity", c.caller.Identity())
	} else if body.started {
		s.options.Log.Warn("a backup broke off", "error", err)
		// The archive's last file has the cause. The response is aborted too, for callers who do not read the archive.
		_ = buffered.Flush()
		_ = http.NewResponseController(c.w).Flush()
		panic(http.ErrAbortHandler)
	}
	return err
}

func (s *Server) restoreBackup(c *call) error {
	c.uploading = true
	body := s.newUpload(c, "the backup was cut off")
	defer body.end()
	err := c.states.Restore(c.Context(), body)
	if err != nil {
		s.options.Log.Warn("a restore failed", "error", err)
		return err
	}
	s.options.Log.Info("backup restored", "identity", c.caller.Identity())
	c.setWriteTimeout(answerTimeout)
	c.w.WriteHeader(http.StatusNoContent)
	return nil
}

package server

import (
	"crypto/md5"
	"encoding/base64"
	"fmt"

	"github.com/lockd/lockd/internal/state"
)

// This file has the routes by which Terraform reads, writes and deletes its state.

func (s *Server) terraformRead(c *call) error {
	err := c.leases.NoteRead(c.Context(), c.name, c.claim(""))
	if err != nil {
		return err
	}
	content, err := c.findTerraformState()
	if err != nil {
		return err
	}
	return s.sendState(c, content)
}

// terraformReadSpent answers a read under a lease that has ended: 404 if there is no state for it, and else 410.
func terraformReadSpent(c *call) error {
	_, err := c.findTerraformState()
	if err != nil {
		return err
	}
	return errSpent
}

// findTerraformState returns the current state. A run whose lease ended with no state is not shown its successor's.
func (c *call) findTerraformState() (state.Content, error) {
	// The state is found first: if it is a successor's, the check that follows is sure to see that the lease has ended.
	content, err := c.states.Find(c.Context(), c.name, 0)
	secret := c.runSecret()
	if err != nil || secret == "" {
		return content, err
	}
	hidden, err := c.leases.HidesState(c.Context(), c.name, secret)
	if hidden {
		return content, fmt.Errorf("%w: there was none under this lease, which has ended", state.ErrNone)
	}
	return content, err
}

func (s *Server) terraformWrite(c *call) error {
	// [call.terraformMethod] has looked into every body but one of unknown length.
	if c.ContentLength < 0 {
		info, _ := c.peekLockInfo()
		if info != nil {
			return invalid("this describes a lock, not a state; send it by LOCK or UNLOCK, or with a Content-Length")
		}
	}
	number, err := s.writeState(c)
	return s.answerWrite(c, number, err)
}

func (s *Server) writeState(c *call) (version uint64, err error) {
	c.uploading = true
	err = c.states.CheckSize(c.ContentLength)
	if err != nil {
		return 0, err
	}
	encoding := c.Header.Get("Content-Encoding")
	if encoding != "" && encoding != "identity" {
		return 0, invalid("the state has Content-Encoding %.20q; send it as it is", encoding)
	}
	body := s.newUpload(c, "the state was cut off, so nothing was stored")
	defer body.end()
	digest := c.Header.Get("Content-MD5")
	if digest != "" {
		body.wantMD5, err = base64.StdEncoding.DecodeString(digest)
		if err != nil || len(body.wantMD5) != md5.Size {
			return 0, invalid("Content-MD5 is not the base64 of an MD5 digest")
		}
	}
	return c.states.Write(c.Context(), c.name, c.claim(c.lockID()), body)
}

func (s *Server) terraformDelete(c *call) error {
	err := c.states.Delete(c.Context(), c.name, c.claim(c.lockID()))
	s.options.Metrics.Wrote(err)
	if err == nil {
		s.options.Log.Info("state deleted", "name", c.name)
	}
	return err
}

package server

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/lockd/lockd/internal/describe"
	"github.com/lockd/lockd/internal/text"
	"github.com/lockd/lockd/internal/tfconfig"
	"github.com/lockd/lockd/pkg/lease"
)

// lockInfo is Terraform's description of a lock, in both directions.
type lockInfo struct {
	ID, Operation, Info, Who, Version, Created, Path string
}

// forced reports whether this is OpenTofu's force-unlock, which fills in nothing but the ID that was typed.
func (info lockInfo) forced() bool {
	return strings.HasPrefix(info.Created, "0001-") && info.Operation+info.Who == ""
}

// claim takes the lock's ID from the caller, since Terraform puts it in the body or in the query by turns.
func (c *call) claim(lockID string) lease.Claim {
	// If the name has forgotten a secret, the fence must not take it for an unrelated password, and store the write.
	isSecret := c.Header.Get(secretHeader) != "" || c.admittedBy != ""
	user, _, _ := c.BasicAuth()
	claim := lease.Claim{
		Run: c.runSecret(), RunIsSecret: isSecret, Lock: lockID, Identity: c.caller.Identity(),
		Module: tfconfig.ModuleOfUser(user),
	}
	if c.Method != methodLock && c.Method != methodUnlock {
		claim.Method = c.Method
	}
	return claim
}

// lockID is the one that the call's handler will put in its claim.
func (c *call) lockID() string {
	if c.lockInfo == nil {
		return c.query.Get("ID")
	}
	info, err := c.lockInfo()
	if err != nil {
		return ""
	}
	return info.ID
}

// operationName turns "OperationTypePlan" into "plan", and leaves the likes of "state-rm" alone.
func operationName(terraforms string) string {
	if terraforms == "OperationTypeInvalid" {
		return "" // import and console lock without saying what for
	}
	if kind, ok := strings.CutPrefix(terraforms, "OperationType"); ok {
		return strings.ToLower(kind)
	}
	return terraforms
}

func (s *Server) terraformLock(c *call) error {
	start := time.Now()
	err := s.lockForTerraform(c)
	s.countAcquire(start, &err)
	if held, ok := errors.AsType[*lease.HeldError](err); ok {
		return sendJSON(c, http.StatusLocked, refusalInfo(held))
	}
	return err
}

func (s *Server) lockForTerraform(c *call) error {
	wait, waitErr := c.duration("wait")
	ttl, ttlErr := c.duration("ttl")
	info, err := c.lockInfo()
	if err := errors.Join(waitErr, ttlErr, err); err != nil {
		return err
	}
	// Terraform's user cannot shorten these, so they are cut rather than refused.
	request := lease.Request{
		Wait: wait, TTL: ttl, Who: text.Clip(info.Who, lease.MaxWho),
		Operation: text.Clip(operationName(info.Operation), lease.MaxOperation), Reason: text.Clip(info.Info, lease.MaxReason),
		Identity: c.caller.Identity(),
	}
	process, unwatched := s.terraformProcess(c)
	granted, err := await(s, c, s.queueing, wait, func(ctx context.Context) (lease.Lease, error) {
		return c.leases.LockTerraform(ctx, c.name, c.claim(info.ID), request, process)
	})
	if err == nil && granted.Witness == lease.WitnessNone {
		s.options.Log.Warn("this lock cannot be watched, so it outlives a killed run until its ttl ends; use lockd run",
			"name", c.name, "id", granted.ID, "ttl", granted.TTL.String(), "because", unwatched)
	}
	return answer(c, granted, err)
}

func (s *Server) terraformProcess(c *call) (lease.Process, error) {
	if s.options.Watcher == nil {
		return "", errNoWatcher
	}
	caller, daemon, err := c.ends()
	if err != nil {
		return "", err
	}
	return s.options.Watcher.Terraform(caller, daemon)
}

// refusalInfo is the only way to say anything to Terraform's user. It must have an ID, or Terraform will not wait.
func refusalInfo(held *lease.HeldError) lockInfo {
	now := time.Now().UTC()
	holder := lease.Lease{ID: "queue", AcquiredAt: now}
	if len(held.Holders) > 0 {
		holder = held.Holders[0]
	}
	return lockInfo{
		ID: holder.ID, Operation: text.Printable(holder.Operation), Who: text.Printable(holder.Who), Path: text.Printable(held.Name),
		Created: holder.AcquiredAt.Format(time.RFC3339Nano), Info: describe.Refusal(held, "add -lock-timeout=10m", now),
	}
}

// unlockedBefore answers the UNLOCK of a lease that has ended.
func unlockedBefore(*call) error { return nil }

func (s *Server) terraformUnlock(c *call) error {
	info, err := c.lockInfo()
	if err != nil {
		return err
	}
	claim := c.claim(info.ID)
	claim.Forced = info.forced()
	return s.unlock(c, claim)
}

func (s *Server) unlock(c *call, claim lease.Claim) error {
	err := c.leases.UnlockTerraform(context.WithoutCancel(c.Context()), c.name, claim)
	if held, ok := errors.AsType[*lease.HeldError](err); ok {
		info := refusalInfo(held)
		s.options.Log.Warn("unlock refused", "name", c.name, "detail", info.Info)
		return sendJSON(c, http.StatusConflict, info)
	}
	return err
}

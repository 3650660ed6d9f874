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

// This file has the routes by which Terraform locks and unlocks.

// lockInfo is Terraform's description of a lock. It sends one to lock and unlock, and expects one in a refusal.
type lockInfo struct {
	ID, Operation, Info, Who, Version, Created, Path string
}

// isForceUnlock reports whether this is OpenTofu's force-unlock, which fills in nothing but the ID that was typed.
func (info lockInfo) isForceUnlock() bool {
	return strings.HasPrefix(info.Created, "0001-") && info.Operation == "" && info.Who == ""
}

// lockID returns the ID of Terraform's lock, which is in the body of a lock or unlock, and in the query otherwise.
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

// claim collects all by which the lease manager can tell which lease a call of Terraform's belongs to.
func (c *call) claim(lockID string) lease.Claim {
	user, _, _ := c.BasicAuth()
	claim := lease.Claim{
		Run: c.runSecret(),
		// Without this, the fence would take a secret that the name has forgotten for an unrelated password, and
		// would store the write.
		RunIsSecret: c.Header.Get(secretHeader) != "" || c.admittedBy != "",
		Lock:        lockID,
		Identity:    c.caller.Identity(),
		Module:      tfconfig.ModuleOfUser(user),
	}
	if c.Method != methodLock && c.Method != methodUnlock {
		claim.Method = c.Method
	}
	return claim
}

func (s *Server) terraformLock(c *call) error {
	start := time.Now()
	granted, err := s.acquireForTerraform(c)
	s.countAcquire(start, err)
	held, isHeld := errors.AsType[*lease.HeldError](err)
	if isHeld {
		return sendJSON(c, http.StatusLocked, refusalInfo(held))
	}
	return answer(c, granted, err)
}

func (s *Server) acquireForTerraform(c *call) (lease.Lease, error) {
	wait, waitErr := c.queryDuration("wait")
	ttl, ttlErr := c.queryDuration("ttl")
	info, bodyErr := c.lockInfo()
	err := errors.Join(waitErr, ttlErr, bodyErr)
	if err != nil {
		return lease.Lease{}, err
	}
	request := lease.Request{
		Wait:     wait,
		TTL:      ttl,
		Identity: c.caller.Identity(),
		// Terraform's user cannot shorten these, so they are cut rather than refused.
		Who:       text.Clip(info.Who, lease.MaxWho),
		Operation: text.Clip(operationName(info.Operation), lease.MaxOperation),
		Reason:    text.Clip(info.Info, lease.MaxReason),
	}
	terraform, whyUnwatched := s.terraformProcess(c)
	ctx, endWait, err := s.beginWait(c, s.queueing, wait)
	if err != nil {
		return lease.Lease{}, err
	}
	defer endWait()
	granted, err := c.leases.LockTerraform(ctx, c.name, c.claim(info.ID), request, terraform)
	if err == nil && granted.Witness == lease.WitnessNone {
		s.options.Log.Warn("this lock cannot be watched, so it outlives a killed run until its ttl ends; use lockd run",
			"name", c.name, "id", granted.ID, "ttl", granted.TTL.String(), "because", whyUnwatched)
	}
	return granted, err
}

// operationName turns "OperationTypePlan" into "plan", and leaves the likes of "state-rm" alone.
func operationName(operation string) string {
	if operation == "OperationTypeInvalid" {
		return "" // import and console lock without saying what for
	}
	kind, hasPrefix := strings.CutPrefix(operation, "OperationType")
	if hasPrefix {
		return strings.ToLower(kind)
	}
	return operation
}

// refusalInfo words a refusal as lock info, which is the only part of a response that Terraform shows its user.
// It must have an ID, or Terraform will not wait.
func refusalInfo(held *lease.HeldError) lockInfo {
	now := time.Now().UTC()
	holder := lease.Lease{ID: "queue", AcquiredAt: now}
	if len(held.Holders) > 0 {
		holder = held.Holders[0]
	}
	return lockInfo{
		ID:        holder.ID,
		Operation: text.Printable(holder.Operation),
		Info:      describe.Refusal(held, "add -lock-timeout=10m", now),
		Who:       text.Printable(holder.Who),
		Created:   holder.AcquiredAt.Format(time.RFC3339Nano),
		Path:      text.Printable(held.Name),
	}
}

func (s *Server) terraformUnlock(c *call) error {
	info, err := c.lockInfo()
	if err != nil {
		return err
	}
	claim := c.claim(info.ID)
	claim.Forced = info.isForceUnlock()
	return s.unlock(c, claim)
}

func (s *Server) unlock(c *call, claim lease.Claim) error {
	err := c.leases.UnlockTerraform(context.WithoutCancel(c.Context()), c.name, claim)
	held, isHeld := errors.AsType[*lease.HeldError](err)
	if isHeld {
		info := refusalInfo(held)
		s.options.Log.Warn("unlock refused", "name", c.name, "detail", info.Info)
		return sendJSON(c, http.StatusConflict, info)
	}
	return err
}

// alreadyUnlocked answers the UNLOCK of a lease that has ended with success.
func alreadyUnlocked(*call) error { return nil }

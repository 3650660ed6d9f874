package server

import (
	"context"
	"errors"
	"net/http"

	"github.com/lockd/lockd/pkg/lease"
)

// This file has the routes that a lease's holder calls with its secret.

// readHolderCall reads the lease's secret and the body.
func readHolderCall[T any](c *call) (secret string, body T, err error) {
	secret, secretErr := c.requiredSecret()
	body, bodyErr := readJSON[T](c)
	return secret, body, errors.Join(secretErr, bodyErr)
}

func renew(c *call) error {
	secret, _, err := readHolderCall[struct{}](c)
	if err != nil {
		return err
	}
	renewed, err := c.leases.Renew(c.Context(), c.name, secret)
	return answer(c, renewed, err)
}

type noteBody struct {
	Note string `json:"note"`
}

func note(c *call) error {
	secret, body, err := readHolderCall[noteBody](c)
	if err != nil {
		return err
	}
	noted, err := c.leases.Note(c.Context(), c.name, secret, body.Note)
	return answer(c, noted, err)
}

func release(c *call) error {
	secret, outcome, err := readHolderCall[lease.Outcome](c)
	if err != nil {
		return err
	}
	// The release goes ahead even if the caller exits without waiting for the response.
	ended, err := c.leases.Release(context.WithoutCancel(c.Context()), c.name, secret, outcome)
	if err != nil {
		return err
	}
	if ended != nil {
		c.w.Header().Set("Lease-End", string(ended.End))
	}
	c.w.WriteHeader(http.StatusNoContent)
	return nil
}

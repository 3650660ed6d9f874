package s3

import (
	"context"
	"time"

	"github.com/lockd/lockd/internal/leaser"
)

// releaseTimeout bounds the release of a lock that turned out to be of no use.
const releaseTimeout = 30 * time.Second

// lock is a state's marker, with what the s3 backend needs before and after it is taken.
type lock struct {
	leaser.Lock
	state state
	// needsState is set if Terraform takes the lock in spite of -lock=false unless it finds the workspace's state.
	needsState bool
	// asked is set once S3 has been asked whether Terraform can find that state.
	asked bool
}

func (l *lock) Take(ctx context.Context, holder leaser.Holder) (leaser.Session, error) {
	listed, err := l.prepare(ctx)
	if err != nil {
		return nil, leaveToTool(ctx, err)
	}
	session, err := l.Lock.Take(ctx, holder)
	if err != nil {
		return nil, err
	}
	if l.needsState && !listed {
		err = l.state.create(ctx)
	}
	if err != nil {
		releasing, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
		defer cancel()
		_ = session.Release(releasing, leaser.Ending{}) // a marker that stays goes stale
		return nil, leaveToTool(ctx, err)
	}
	if session.Grant().Previous != nil {
		l.warnOfDigest(ctx, holder)
	}
	return session, nil
}

// prepare gets the credentials, and reports whether it has just seen that the workspace's state exists.
func (l *lock) prepare(ctx context.Context) (listed bool, err error) {
	_, err = l.state.bucket.Clients.S3(ctx)
	if err != nil || !l.needsState || l.asked {
		return false, err
	}
	l.asked = true
	return l.state.listed(ctx)
}

// leaveToTool lets the tool lock for itself, which works, or fails in the words that its users know.
func leaveToTool(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return err
	}
	return &leaser.Unsupported{Reason: err.Error()}
}

func (l *lock) warnOfDigest(ctx context.Context, holder leaser.Holder) {
	warning := l.state.staleDigest(ctx)
	if warning != "" {
		holder.Say("%s", warning)
	}
}

package lease

import (
	"context"
	"log/slog"
)

// reporter tells the log and [Options.OnEnd] what has happened to leases.
type reporter struct {
	// ctx is passed to the log's handler.
	ctx    context.Context
	logger *slog.Logger
	onEnd  func(Ended)
}

// committed reports a change that has been committed.
func (r *reporter) committed(c *change) {
	for _, l := range c.cancelled {
		r.log(slog.LevelInfo, "lease cancelled", l, cancelAttrs(l)...)
	}
	for _, entry := range c.corrected {
		r.logEnding("expiry corrected by its run", entry.Ended)
	}
	for _, entry := range c.acknowledged {
		a := entry.Acknowledged
		by := slog.String("by", authorOf(a.Who, a.Identity))
		r.log(slog.LevelInfo, "ending acknowledged", entry.Lease, by, slog.String("reason", a.Reason))
	}
	for _, entry := range c.ended {
		r.logEnding("lease ended", entry.Ended)
		if r.onEnd != nil {
			r.onEnd(entry.Ended)
		}
	}
	for _, l := range c.granted {
		r.log(slog.LevelInfo, "lease granted", l, slog.String("witness", string(l.Witness)))
	}
}

// signalled reports a signal to the process of a lease, and the error of sending it.
func (r *reporter) signalled(l Lease, action, why string, err error) {
	r.log(slog.LevelWarn, action, l, slog.String("because", why))
	if err != nil {
		r.log(slog.LevelError, action+" failed", l, slog.String("error", err.Error()))
	}
}

func (r *reporter) logEnding(message string, e Ended) {
	level := slog.LevelInfo
	if e.End != EndReleased && !e.Hold {
		level = slog.LevelWarn
	}
	attrs := []slog.Attr{slog.String("end", string(e.End))}
	if e.Detail != "" {
		attrs = append(attrs, slog.String("detail", e.Detail))
	}
	attrs = append(attrs, cancelAttrs(e.Lease)...)
	r.log(level, message, e.Lease, attrs...)
}

func cancelAttrs(l Lease) []slog.Attr {
	if l.Stop == nil || l.Stop.TimedOut {
		return nil
	}
	return []slog.Attr{slog.String("cancelled_by", l.Stop.Who), slog.String("cancel_reason", l.Stop.Reason)}
}

func (r *reporter) log(level slog.Level, message string, l Lease, more ...slog.Attr) {
	attrs := []slog.Attr{
		slog.String("name", l.Name),
		slog.String("id", l.ID),
		slog.Uint64("token", l.Token),
		slog.String("who", l.Who),
		slog.String("operation", l.Operation),
	}
	r.logger.LogAttrs(r.ctx, level, message, append(attrs, more...)...)
}

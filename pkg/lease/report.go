package lease

import "log/slog"

// report tells the log and the observers of a change that has been committed.
func (m *Manager) report(s *snapshot) {
	for _, l := range s.cancelled {
		m.log(slog.LevelInfo, "lease cancelled", l, cancelAttrs(l)...)
	}
	for _, past := range s.corrected {
		m.logEnding("expiry corrected by its run", past.Ended)
	}
	for _, past := range s.acknowledged {
		m.logAcknowledgement(past.Ended)
	}
	for _, past := range s.ended {
		if past.number > historyLength && past.number%trimEvery == 0 {
			m.spawn(func() { m.trimHistory(s.name, past.number) })
		}
		m.logEnding("lease ended", past.Ended)
		if m.options.OnEnd != nil {
			m.options.OnEnd(past.Ended)
		}
	}
	for _, l := range s.granted {
		m.log(slog.LevelInfo, "lease granted", l, slog.String("witness", string(l.Witness)))
	}
}

func (m *Manager) logEnding(message string, e Ended) {
	level := slog.LevelInfo
	if e.End != EndReleased && !e.Hold {
		level = slog.LevelWarn
	}
	attrs := []slog.Attr{slog.String("end", string(e.End))}
	if e.Detail != "" {
		attrs = append(attrs, slog.String("detail", e.Detail))
	}
	m.log(level, message, e.Lease, append(attrs, cancelAttrs(e.Lease)...)...)
}

func cancelAttrs(l Lease) []slog.Attr {
	if l.Stop == nil || l.Stop.TimedOut {
		return nil
	}
	return []slog.Attr{slog.String("cancelled_by", l.Stop.Who), slog.String("cancel_reason", l.Stop.Reason)}
}

func (m *Manager) log(level slog.Level, message string, l Lease, more ...slog.Attr) {
	attrs := []slog.Attr{
		slog.String("name", l.Name), slog.String("id", l.ID), slog.Uint64("token", l.Token),
		slog.String("who", l.Who), slog.String("operation", l.Operation),
	}
	m.options.Log.LogAttrs(m.life, level, message, append(attrs, more...)...)
}

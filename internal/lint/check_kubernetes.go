package lint

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"
)

const (
	// A probe is too tight if its timeout is below slowAnswer, or if a stall shorter than briefStall restarts the
	// container. A probe that tolerates a stall of longStall is never too tight.
	slowAnswer = 3 * time.Second
	briefStall = 15 * time.Second
	longStall  = 5 * time.Minute
	// These are the values that a fix suggests.
	safeProbeTimeout = 10 * time.Second
	safeStall        = time.Minute

	maxWebhookTimeout  = 30 * time.Second
	safeWebhookTimeout = 25 * time.Second
)

// stopTimes returns the least time that a pod needs to stop, and the time that a fix suggests.
func (p pod) stopTimes() (least, offered time.Duration) {
	switch {
	case p.lockdGrace.known:
		return p.lockdGrace.value + time.Second, p.lockdGrace.value + 30*time.Second
	case p.role == runsInfrastructure:
		return 2 * time.Minute, 30 * time.Minute
	}
	return 10 * time.Second, 30 * time.Second
}

func checkGrace(p pod) []problem {
	least, offered := p.stopTimes()
	if p.role == ordinary || !p.grace.known || p.grace.value-p.preStop >= least {
		return nil
	}
	limits, left := []limit{p.grace}, ""
	if p.preStop > 0 {
		left = fmt.Sprintf(", less %s of preStop sleep,", formatDuration(p.preStop))
	}
	need := fmt.Sprintf("the %s that a gentle stop needs at least", formatDuration(least))
	if p.lockdGrace.known {
		limits, need = append(limits, p.lockdGrace), "what lockd run needs for "+p.lockdGrace.String()
	}
	seconds := p.grace.formatValue(offered + p.preStop)
	return []problem{{
		rule: graceTooShort, at: cmp.Or(p.grace.at.node, p.at).keySpan(), step: p.spec, limits: limits,
		message: fmt.Sprintf("this pod %s, and %s%s is below %s", p.role, p.grace, left, need),
		fix: fix{"Set `terminationGracePeriodSeconds: " + seconds +
			"` in the pod's spec; a pod that stops sooner does not wait for it.",
			[]edit{setField(p.spec, "terminationGracePeriodSeconds", seconds)}, true},
	}}
}

// fatalStall returns the shortest stall that fails a probe often enough to restart its container.
func fatalStall(timeout, period time.Duration, failures int) time.Duration {
	return time.Duration(failures-1)*min(max(period, timeout), day) + timeout
}

func checkProbes(p pod) []problem {
	var problems []problem
	for _, pr := range p.probes {
		stall := fatalStall(pr.timeout.value, pr.period.value, pr.failures)
		if stall >= longStall || pr.timeout.value >= slowAnswer && stall >= briefStall {
			continue
		}
		failures := strconv.Itoa(pr.failures)
		if pr.failuresField.IsNull() {
			failures += " by default"
		}
		found := problem{
			rule: probeTooTight, at: pr.node.keySpan(), limits: []limit{pr.period, pr.timeout}, fix: loosenProbe(pr),
			message: fmt.Sprintf("container %.63q is restarted when its answers take longer than %s for "+
				"as little as %s (failureThreshold %s), and it ",
				pr.container, formatDuration(pr.timeout.value), formatDuration(stall), failures),
		}
		switch {
		case pr.role == runsInfrastructure:
			found.message += pr.role.String()
		case pr.servesWebhook:
			found.message += "serves an admission webhook"
		default:
			found.message += "serves an admission webhook"
			found.ifWebhookSelects = p.labels
		}
		problems = append(problems, found)
	}
	return problems
}

func loosenProbe(pr probe) fix {
	f := fix{certain: true}
	var settings []string
	set := func(key, value string) {
		settings = append(settings, "`"+key+": "+value+"`")
		f.edits = append(f.edits, setField(pr.node, key, value))
	}
	timeout, failures := max(pr.timeout.value, safeProbeTimeout), pr.failures
	if timeout != pr.timeout.value {
		set("timeoutSeconds", pr.timeout.formatValue(timeout))
	}
	for fatalStall(timeout, pr.period.value, failures) < safeStall {
		failures++
	}
	if failures != pr.failures {
		set("failureThreshold", strconv.Itoa(failures))
	}
	f.advice = "Set " + strings.Join(settings, " and ") + " in the liveness probe."
	return f
}

func checkWebhook(w webhook) []problem {
	t := w.timeout
	seconds := t.formatValue(safeWebhookTimeout)
	p := problem{
		at: cmp.Or(t.at.node, w.node).keySpan(), step: w.node,
		fix: fix{"Set `timeoutSeconds: " + seconds + "`, or less if the webhook is quick.",
			[]edit{setField(w.node, "timeoutSeconds", seconds)}, true},
	}
	switch {
	case t.origin == absent || isExpression(t.at.node.Text()):
		return nil
	case !t.known || t.value < time.Second || t.value > maxWebhookTimeout || t.value%time.Second != 0:
		p.rule, p.fix.certain = webhookTimeoutInvalid, t.known && t.value > maxWebhookTimeout
		p.message = fmt.Sprintf("timeoutSeconds is %.40s, but Kubernetes takes only a whole number from 1 to 30",
			t.at.node.Text())
	case t.value == maxWebhookTimeout:
		caller := limit{}.orDefault("a caller's usual timeout", maxWebhookTimeout, "")
		p.rule, p.limits = webhookTimeoutEqualsCaller, []limit{caller, t}
		p.message = fmt.Sprintf("%s equals the limit of many callers, which give up before failurePolicy can apply", t)
	default:
		return nil
	}
	return []problem{p}
}

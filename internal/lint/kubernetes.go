package lint

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"
)

func isKubernetes(root node) bool {
	return root.Get("apiVersion").IsScalar() && root.Get("kind").IsScalar()
}

// readKubernetes reads one object. Any kind with a pod template at the usual place counts as a workload.
func (m *model) readKubernetes(object node) {
	kind, spec := object.Get("kind").Text(), object.Get("spec")
	s := scope{model: m, signal: signalOpen}
	switch {
	case strings.HasSuffix(kind, "List"):
		for _, item := range object.Get("items").Items() {
			m.readKubernetes(item)
		}
	case kind == "ValidatingWebhookConfiguration" || kind == "MutatingWebhookConfiguration":
		for _, hook := range object.Get("webhooks").Items() {
			timeout := secondsLimit("timeoutSeconds", hook.Get("timeoutSeconds"))
			if strings.HasSuffix(object.Get("apiVersion").Text(), "/v1beta1") {
				timeout = timeout.orDefault("timeoutSeconds in v1beta1", 30*time.Second, "")
			}
			m.webhooks = append(m.webhooks, webhook{hook, hook.Get("clientConfig", "service", "name").Text(), timeout})
		}
	case kind == "Service":
		m.services = append(m.services, service{object.Get("metadata", "name").Text(), textMap(spec.Get("selector"))})
	case kind == "Pod":
		s.readPod(object, object)
	default:
		s = s.cancelledBy(cronReplacement(spec.Get("concurrencyPolicy")))
		spec = cmp.Or(spec.Get("jobTemplate", "spec"), spec)
		s.withLimits(secondsLimit("the Job's activeDeadlineSeconds", spec.Get("activeDeadlineSeconds"))).
			readPod(object, spec.Get("template"))
	}
}

// cronReplacement returns the cancellation of a CronJob's run by its next one.
func cronReplacement(policy node) *cancellation {
	if policy.Text() != "Replace" {
		return nil
	}
	return &cancellation{
		rule: cancelInProgress, at: policy, message: "concurrencyPolicy lets a newer run cancel a job",
		fix: fix{"Set `concurrencyPolicy: Forbid`, so that a newer run is skipped.",
			[]edit{replace(scalarWord(policy).at, "Forbid")}, true},
	}
}

func secondsLimit(name string, field node) limit {
	return numberLimit(name, scalarWord(field), time.Second)
}

func textMap(mapping node) map[string]string {
	texts := map[string]string{}
	for _, field := range mapping.Fields() {
		texts[field.Key()] = field.Text()
	}
	return texts
}

func (s scope) readPod(object, template node) {
	spec := template.Get("spec")
	containers := slices.Concat(spec.Get("containers").Items(), spec.Get("initContainers").Items())
	s = s.withLimits(secondsLimit("the pod's activeDeadlineSeconds", spec.Get("activeDeadlineSeconds")))
	// With no image this is a patch, and what it leaves out is set elsewhere.
	complete := slices.ContainsFunc(containers, func(c node) bool { return c.Get("image").Exists() })
	seconds := func(owner node, key string, fallback time.Duration) limit {
		l := secondsLimit(key, owner.Get(key))
		if complete {
			return l.orDefault(key, fallback*time.Second, "")
		}
		return l
	}
	p := pod{spec: spec, grace: seconds(spec, "terminationGracePeriodSeconds", 30)}
	p.labels = textMap(template.Get("metadata", "labels"))
	operatesTool := isNamedAfterTool(object)
	for _, container := range containers {
		before := len(s.model.runs)
		args := s.readContainer(container)
		runs := s.model.runs[before:]
		role := containerRole(container, args, len(runs) > 0, operatesTool)
		if role > p.role {
			p.role, p.at, p.preStop = role, container, preStopSleep(container.Get("lifecycle", "preStop"))
		}
		for _, r := range runs {
			if r.grace.known && r.grace.value > p.lockdGrace.value {
				p.lockdGrace = r.grace
			}
		}
		liveness := container.Get("livenessProbe")
		p.addProbe(probe{
			node: liveness, container: container.Get("name").Text(), role: role,
			servesWebhook: servesWebhook(container, args),
			timeout:       seconds(liveness, "timeoutSeconds", 1), period: seconds(liveness, "periodSeconds", 10),
		})
	}
	s.model.pods = append(s.model.pods, p)
}

// addProbe keeps a probe whose numbers are all known. Kubernetes reads a zero as the default.
func (p *pod) addProbe(pr probe) {
	pr.failuresField = pr.node.Get("failureThreshold")
	failures, err := strconv.ParseUint(cmp.Or(pr.failuresField.Text(), "0"), 10, 16)
	if !pr.node.IsMap() || err != nil || !pr.timeout.known || !pr.period.known {
		return
	}
	pr.timeout.value, pr.period.value = cmp.Or(pr.timeout.value, time.Second), cmp.Or(pr.period.value, 10*time.Second)
	pr.failures = cmp.Or(int(failures), 3)
	p.probes = append(p.probes, pr)
}

// readContainer finds the runs of a container, and returns its command line.
func (s scope) readContainer(container node) []word {
	s.step, s.dir, s.image = &step{node: container}, "/", container.Get("image").Text()
	for _, variable := range container.Get("env").Items() {
		name := variable.Get("name")
		if variable.Get("valueFrom").Exists() {
			s.env = s.env.withUnknown(name.Text(), name)
		} else {
			s.env = s.env.with(name.Text(), scalarWord(variable.Get("value")))
		}
	}
	args := listWords(container.Get("command"), container.Get("args"))
	if !container.Get("command").Exists() && (len(args) == 0 || kindOf(args[0].text) == otherProgram) {
		args = slices.Insert(args, 0, scalarWord(container.Get("image"))) // a tool's image starts that tool
	}
	s.readCommand(args)
	return args
}

func listWords(lists ...node) []word {
	var words []word
	for _, list := range lists {
		for _, item := range list.Items() {
			words = append(words, scalarWord(item))
		}
	}
	return words
}

// preStopSleep returns how long a preStop hook sleeps, if that is all it does.
func preStopSleep(hook node) time.Duration {
	args := listWords(hook.Get("exec", "command"))
	operands, inline := shellOperands(args)
	if inline && len(operands) > 0 {
		args = fields(operands[0])
	}
	seconds := hook.Get("sleep", "seconds").Text()
	if len(args) == 2 && programName(args[0].text) == "sleep" {
		seconds = args[1].text
	}
	d, _ := coreutilsDuration(seconds)
	return max(d, 0)
}

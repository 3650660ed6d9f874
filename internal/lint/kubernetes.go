package lint

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lockd/lockd/internal/config/yamlfile"
)

func isKubernetes(root yamlfile.Node) bool {
	return root.Get("apiVersion").IsScalar() && root.Get("kind").IsScalar()
}

// readKubernetes reads one object. Any kind with a pod template at the usual place counts as a workload.
func (m *model) readKubernetes(object yamlfile.Node) {
	kind, spec := object.Get("kind").Text(), object.Get("spec")
	s := scope{model: m, signal: signalOpen}
	switch {
	case strings.HasSuffix(kind, "List"):
		for _, item := range object.Get("items").Items() {
			m.readKubernetes(item)
		}
	case kind == "ValidatingWebhookConfiguration" || kind == "MutatingWebhookConfiguration":
		for _, hook := range object.Get("webhooks").Items() {
			timeout := numberLimit("timeoutSeconds", hook.Get("timeoutSeconds"), time.Second)
			if strings.HasSuffix(object.Get("apiVersion").Text(), "/v1beta1") {
				timeout = timeout.orDefault("timeoutSeconds in v1beta1", 30*time.Second, "")
			}
			m.webhooks = append(m.webhooks, webhook{hook, timeout})
		}
	case kind == "Pod":
		s.readPod(object, spec)
	default:
		spec = cmp.Or(spec.Get("jobTemplate", "spec"), spec)
		s.within(numberLimit("the Job's activeDeadlineSeconds", spec.Get("activeDeadlineSeconds"), time.Second)).
			readPod(object, spec.Get("template", "spec"))
	}
}

func (s scope) readPod(object, spec yamlfile.Node) {
	containers := slices.Concat(spec.Get("containers").Items(), spec.Get("initContainers").Items())
	s = s.within(numberLimit("the pod's activeDeadlineSeconds", spec.Get("activeDeadlineSeconds"), time.Second))
	// With no image this is a patch, and what it leaves out is set elsewhere.
	complete := slices.ContainsFunc(containers, func(c yamlfile.Node) bool { return c.Get("image").Exists() })
	seconds := func(owner yamlfile.Node, key string, fallback time.Duration) limit {
		l := numberLimit(key, owner.Get(key), time.Second)
		if complete {
			return l.orDefault(key, fallback*time.Second, "")
		}
		return l
	}
	p := pod{spec: spec, grace: seconds(spec, "terminationGracePeriodSeconds", 30)}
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
		if liveness := container.Get("livenessProbe"); liveness.IsMap() {
			p.addProbe(container, liveness, seconds(liveness, "timeoutSeconds", 1), seconds(liveness, "periodSeconds", 10))
		}
	}
	s.model.pods = append(s.model.pods, p)
}

// addProbe keeps a probe whose numbers are all known. Kubernetes reads a zero as the default.
func (p *pod) addProbe(container, liveness yamlfile.Node, timeout, period limit) {
	field := liveness.Get("failureThreshold")
	failures, err := strconv.ParseUint(cmp.Or(field.Text(), "0"), 10, 16)
	if err != nil || !timeout.known || !period.known {
		return
	}
	timeout.value, period.value = cmp.Or(timeout.value, time.Second), cmp.Or(period.value, 10*time.Second)
	p.probes = append(p.probes, probe{liveness, container.Get("name").Text(), timeout, period, cmp.Or(int(failures), 3), field})
}

// readContainer finds the runs of a container, and returns its command line.
func (s scope) readContainer(container yamlfile.Node) []word {
	s.step = container
	for _, variable := range container.Get("env").Items() {
		if name := variable.Get("name"); variable.Get("valueFrom").Exists() {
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

func listWords(lists ...yamlfile.Node) []word {
	var words []word
	for _, list := range lists {
		for _, item := range list.Items() {
			words = append(words, scalarWord(item))
		}
	}
	return words
}

// preStopSleep returns how long a preStop hook sleeps, if that is all it does.
func preStopSleep(hook yamlfile.Node) time.Duration {
	args := listWords(hook.Get("exec", "command"))
	if body, ok := inlineScript(args); ok {
		args = fields(body)
	}
	seconds := hook.Get("sleep", "seconds").Text()
	if len(args) == 2 && programName(args[0].text) == "sleep" {
		seconds = args[1].text
	}
	d, _ := coreutilsDuration(seconds)
	return max(d, 0)
}

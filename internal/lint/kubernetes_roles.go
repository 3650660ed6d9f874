package lint

import (
	"slices"
	"strings"
)

// runnerImages are the images of servers and agents that run Terraform or Pulumi for others.
var runnerImages = []string{
	"atlantis", "tfc-agent", "tf-runner", "tf-controller", "tofu-controller", "provider-terraform", "provider-opentofu",
	"pulumi-kubernetes-operator", "pulumi-base", "pulumi-go", "pulumi-nodejs", "pulumi-python", "pulumi-dotnet",
	"pulumi-java",
}

// containerRole judges a container by its command, its image and its flags.
func containerRole(container node, args []word, holdsLock, operatesTool bool) podRole {
	image := container.Get("image").Text()
	// A tool's image is taken to run that tool, unless the command shows that it takes no lock.
	commandShown := len(args) > 1 && slices.ContainsFunc(args, func(w word) bool { return mentionsTool(w.text) })
	leads := hasLeaderElection(container, args)
	switch {
	case holdsLock, leads && operatesTool:
		return runsInfrastructure
	case slices.Contains(runnerImages, programName(image)), kindOf(image) == toolProgram && !commandShown:
		return runsInfrastructure
	case leads:
		return electsLeader
	}
	return ordinary
}

// isNamedAfterTool helps with operators whose image is a placeholder, such as controller:latest.
func isNamedAfterTool(object node) bool {
	names := object.Get("metadata", "name").Text() + "-" +
		object.Get("metadata", "labels", "app.kubernetes.io/name").Text()
	return slices.ContainsFunc(strings.Split(names, "-"), func(part string) bool { return kindOf(part) == toolProgram })
}

// hasLeaderElection looks for a flag or a variable that configures leader election, and none that turns it off.
func hasLeaderElection(container node, args []word) bool {
	var settings []string
	for _, arg := range args {
		for field := range strings.FieldsSeq(arg.text) {
			if strings.HasPrefix(field, "-") {
				settings = append(settings, field)
			}
		}
	}
	for _, variable := range container.Get("env").Items() {
		settings = append(settings, variable.Get("name").Text()+"="+variable.Get("value").Text())
	}
	found := false
	for _, setting := range settings {
		name, value, _ := strings.Cut(strings.ReplaceAll(strings.ToLower(setting), "_", "-"), "=")
		if !strings.Contains(name, "leader-elect") && name != "--election-id" {
			continue
		}
		isSwitch := strings.HasSuffix(name, "-elect") || strings.HasSuffix(name, "-election") ||
			strings.HasSuffix(name, "-enabled")
		if isSwitch && (value == "false") != strings.Contains(name, "disable") {
			return false
		}
		found = true
	}
	return found
}

// servesWebhook recognises an admission webhook's server by its port or its flags, where no Service shows it.
func servesWebhook(container node, args []word) bool {
	return slices.ContainsFunc(container.Get("ports").Items(), func(port node) bool {
		isTLS := slices.Contains([]string{"443", "8443", "9443", "10250"}, port.Get("containerPort").Text())
		return isTLS && containsAny(port.Get("name").Text(), "webhook", "admission")
	}) || slices.ContainsFunc(args, func(arg word) bool {
		flag, _, _ := strings.Cut(arg.text, "=")
		return slices.Contains([]string{"--webhook-cert-dir", "--webhook-cert-path", "--validating-webhook"}, flag)
	})
}

// webhookSelectors returns the selectors of the Services that admission webhooks call.
func webhookSelectors(called map[string]bool, services []service) []map[string]string {
	var selectors []map[string]string
	for _, s := range services {
		if called[s.name] && len(s.selector) > 0 {
			selectors = append(selectors, s.selector)
		}
	}
	return selectors
}

func selects(selector, labels map[string]string) bool {
	for key, value := range selector {
		if labels[key] != value {
			return false
		}
	}
	return true
}

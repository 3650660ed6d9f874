package lint

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"
)

// makeRun follows one call of make from its goals to their recipes.
type makeRun struct {
	scope
	rules    []*makeRule
	oneShell bool
	values   map[string]string // not yet expanded
	given    map[string]bool   // on the command line, which beats the file
	made     map[string]bool
}

// readMake reads `make [OPTIONS] [NAME=VALUE…] [GOAL…]`.
func (s scope) readMake(args []word) {
	m := &makeRun{values: map[string]string{}, given: map[string]bool{}, made: map[string]bool{}}
	names := []string{"GNUmakefile", "makefile", "Makefile"}
	var goals []string
	for rest := args[1:]; len(rest) > 0; {
		dir, afterDir, isDir := option(rest, "--directory", "-C")
		file, afterFile, isFile := option(rest, "--file", "--makefile", "-f")
		arg := rest[0]
		name, value, isAssignment := strings.Cut(arg.text, "=")
		rest = rest[1:]
		switch {
		case isDir:
			s, rest = s.inDir(dir.text), afterDir
		case isFile:
			names, rest = []string{file.text}, afterFile
		case arg.text == "-n" || arg.text == "--dry-run":
			return
		case strings.HasPrefix(arg.text, "-"):
		case isAssignment:
			m.values[name], m.given[name] = escapeForMake(value), true
			s.env = s.env.withAssignment(arg)
		default:
			goals = append(goals, arg.text)
		}
	}
	if s.signal != signalForAll {
		s.signal = signalLost
	}
	m.scope = s
	found := slices.IndexFunc(names, func(name string) bool { return s.open(s.resolve(name)) != nil })
	if found < 0 {
		return
	}
	m.include(names[found])
	if len(goals) == 0 {
		goals = m.defaultGoal()
	}
	for _, goal := range goals {
		for _, choice := range choices(goal) {
			m.make(choice, 0)
		}
	}
}

func escapeForMake(text string) string { return strings.ReplaceAll(text, "$", "$$") }

func (m *makeRun) include(name string) {
	full := m.resolve(name)
	file := m.open(full)
	if file == nil || m.made[full] {
		return
	}
	m.made[full] = true
	parsed := file.makefile()
	m.rules, m.oneShell = append(m.rules, parsed.rules...), m.oneShell || parsed.oneShell
	for _, a := range parsed.assignments {
		m.assign(a)
	}
	for _, list := range parsed.includes {
		for other := range strings.FieldsSeq(m.expand(list, 0)) {
			m.include(other)
		}
	}
}

func (m *makeRun) assign(a makeAssignment) {
	earlier, isSet := m.values[a.name]
	_, inEnvironment := m.env.lookUp(a.name)
	switch {
	case m.given[a.name] || a.operator == "?=" && (isSet || inEnvironment):
	case a.operator == "+=":
		m.values[a.name] = earlier + " " + a.value
	case a.operator == "!=":
		m.values[a.name] = escapeForMake(unknown(a.name))
	case a.conditional && isSet:
		m.values[a.name] = escapeForMake(oneOf(a.name, m.expand(earlier, 0), m.expand(a.value, 0)))
	default:
		m.values[a.name] = a.value
	}
}

func (m *makeRun) defaultGoal() []string {
	goals := strings.Fields(m.expand(m.values[".DEFAULT_GOAL"], 0))
	for _, rule := range m.rules {
		if len(goals) == 0 && !strings.HasPrefix(rule.targets, ".") && !strings.Contains(rule.targets, "%") {
			goals = strings.Fields(m.expand(rule.targets, 0))
		}
	}
	return goals[:min(1, len(goals))]
}

func (m *makeRun) make(target string, depth int) {
	if m.made[target] || depth > maxDepth {
		return
	}
	if !m.countCommand(m.entry) {
		return
	}
	m.made[target] = true
	rules, stem := m.rulesFor(target)
	for _, rule := range rules {
		for prerequisite := range strings.FieldsSeq(m.expand(rule.prerequisites, 0)) {
			m.make(strings.Replace(prerequisite, "%", stem, 1), depth+1)
		}
	}
	m.values["@"], m.values["*"] = escapeForMake(target), escapeForMake(stem)
	for _, rule := range rules {
		m.readRecipe(target, rule.recipe)
	}
}

// rulesFor returns the rules that name target, and the first pattern that matches it if none of those has a recipe.
func (m *makeRun) rulesFor(target string) (rules []*makeRule, stem string) {
	var byPattern *makeRule
	for _, rule := range m.rules {
		for name := range strings.FieldsSeq(m.expand(rule.targets, 0)) {
			prefix, suffix, isPattern := strings.Cut(name, "%")
			rest, starts := strings.CutPrefix(target, prefix)
			middle, ends := strings.CutSuffix(rest, suffix)
			switch {
			case name == target:
				rules = append(rules, rule)
			case isPattern && starts && ends && byPattern == nil:
				byPattern, stem = rule, middle
			}
		}
	}
	if byPattern != nil && !slices.ContainsFunc(rules, func(r *makeRule) bool { return len(r.recipe) > 0 }) {
		rules = append(rules, byPattern)
	}
	return rules, stem
}

func (m *makeRun) readRecipe(target string, recipe []word) {
	inner, ok := m.enter("make " + m.dir + " " + target)
	if !ok {
		return
	}
	inner.args = nil
	var commands []word
	for _, line := range recipe {
		line.text = strings.TrimLeft(m.expand(line.text, 0), "\t @+-")
		commands = append(commands, line)
	}
	if m.oneShell {
		inner.readScript(false, commands...)
		return
	}
	for _, command := range commands {
		inner.readScript(false, command)
	}
}

// expand fills in make's variables and the functions that matter here. The rest becomes placeholders.
func (m *makeRun) expand(text string, depth int) string {
	var out strings.Builder
	for {
		before, rest, found := strings.Cut(text, "$")
		if !found || rest == "" {
			return out.String() + text
		}
		if depth > maxDepth || out.Len() > maxScriptKiB<<10 {
			return unknown("")
		}
		if !m.countCommand(m.entry) {
			return unknown("")
		}
		reference, after := makeReference(rest)
		out.WriteString(before + m.valueOf(reference, depth+1))
		text = after
	}
}

// makeReference splits what follows a $ into the reference, less its brackets, and the rest.
func makeReference(text string) (reference, rest string) {
	if text[0] != '(' && text[0] != '{' {
		return text[:1], text[1:]
	}
	open := 0
	for i, c := range text {
		switch c {
		case '(', '{':
			open++
		case ')', '}':
			open--
		}
		if open == 0 {
			return text[1:i], text[i+1:]
		}
	}
	return text, ""
}

func (m *makeRun) valueOf(reference string, depth int) string {
	function, arguments, isCall := strings.Cut(reference, " ")
	if isCall {
		return m.callFunction(function, strings.TrimSpace(arguments), depth)
	}
	if reference == "$" {
		return "$"
	}
	name := m.expand(reference, depth)
	value, inFile := m.values[name]
	variable, inEnvironment := m.env.lookUp(name)
	switch {
	case name == "MAKE":
		return "make"
	case name == "CURDIR" || name == "PWD":
		return m.dir
	case inFile:
		return m.expand(value, depth)
	case inEnvironment:
		return variable.text
	}
	return unknown(name)
}

func (m *makeRun) callFunction(function, arguments string, depth int) string {
	switch function {
	case "call":
		parts := strings.Split(arguments, ",")
		for i, part := range parts[1:] {
			m.values[strconv.Itoa(i+1)] = escapeForMake(m.expand(strings.TrimSpace(part), depth))
		}
		return m.valueOf(strings.TrimSpace(parts[0]), depth)
	case "eval":
		a := makeAssignmentLine().FindStringSubmatch(arguments)
		if a != nil {
			m.assign(makeAssignment{name: a[1], operator: a[2], value: escapeForMake(m.expand(a[3], depth))})
		}
		return ""
	case "error", "info", "warning":
		return ""
	case "strip", "abspath", "realpath":
		return path.Clean(cmp.Or(m.expand(arguments, depth), "."))
	case "shell":
		if arguments == "pwd" {
			return m.dir
		}
	}
	return unknown(function)
}

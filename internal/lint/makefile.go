package lint

import (
	"slices"
	"strings"
)

// makefile is the part of GNU make's language that leads from a target to its commands.
type makefile struct {
	assignments []makeAssignment
	rules       []*makeRule
	includes    []string
	oneShell    bool
}

type makeAssignment struct {
	name, operator, value string
	// conditional means that it stands inside an ifeq or the like, which is not evaluated.
	conditional bool
}

type makeRule struct {
	targets, prerequisites string
	recipe                 []word
}

var (
	makeAssignmentLine = lazyRegexp(
		`(?s)^(?:(?:export|override)\s+)*([^\s:=#?+!]+)\s*(=|:{1,3}=|\?=|\+=|!=)\s*(.*)$`)
	makeContinuation = lazyRegexp(`\s*\\\n\s*`)
)

func parseMakefile(src *source) *makefile {
	m := &makefile{}
	var rule *makeRule
	var defining *makeAssignment
	conditions := 0
	for _, line := range makeLines(src) {
		text, _, _ := strings.Cut(makeContinuation().ReplaceAllString(line.text, " "), "#")
		text = strings.TrimSpace(text)
		keyword, rest, _ := strings.Cut(text, " ")
		assignment := makeAssignmentLine().FindStringSubmatch(text)
		switch {
		case defining != nil && keyword == "endef":
			defining.value = strings.TrimSuffix(defining.value, "\n")
			m.assignments, defining = append(m.assignments, *defining), nil
		case defining != nil:
			defining.value += trimRecipe(line).text + "\n"
		case rule != nil && strings.HasPrefix(line.text, "\t"):
			rule.recipe = append(rule.recipe, trimRecipe(line))
		case text == "" || keyword == "else":
		case keyword == "define":
			defining = &makeAssignment{name: strings.Trim(rest, " :="), operator: "="}
		case slices.Contains([]string{"ifeq", "ifneq", "ifdef", "ifndef"}, keyword):
			conditions++
		case keyword == "endif":
			conditions--
		case slices.Contains([]string{"include", "-include", "sinclude"}, keyword):
			m.includes = append(m.includes, rest)
		case assignment != nil:
			m.assignments = append(m.assignments,
				makeAssignment{assignment[1], assignment[2], assignment[3], conditions > 0})
			rule = nil
		default:
			rule = m.addRule(text, line)
		}
	}
	return m
}

func (m *makefile) addRule(text string, line word) *makeRule {
	targets, rest, isRule := strings.Cut(text, ":")
	if !isRule {
		return nil
	}
	m.oneShell = m.oneShell || targets == ".ONESHELL"
	prerequisites, command, hasCommand := strings.Cut(strings.TrimPrefix(rest, ":"), ";")
	assignment := makeAssignmentLine().FindStringSubmatch(strings.TrimSpace(prerequisites))
	if assignment != nil { // a variable of this target alone
		m.assignments = append(m.assignments, makeAssignment{assignment[1], assignment[2], assignment[3], true})
		return nil
	}
	rule := &makeRule{targets: targets, prerequisites: prerequisites}
	if hasCommand {
		rule.recipe = append(rule.recipe, trimRecipe(line.part(command)))
	}
	m.rules = append(m.rules, rule)
	return rule
}

// makeLines splits a file at the line ends that no backslash continues.
func makeLines(src *source) []word {
	var lines []word
	start, end := 0, 0
	for _, line := range src.lines {
		end += len(line) + 1
		if !strings.HasSuffix(line, `\`) {
			lines, start = append(lines, src.wordAt(start, end-1)), end
		}
	}
	return lines
}

// trimRecipe drops what make itself reads at the start of a command.
func trimRecipe(line word) word { return line.part(strings.TrimLeft(line.text, "\t @+-")) }

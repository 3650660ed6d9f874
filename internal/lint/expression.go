package lint

import (
	"strconv"
	"strings"
)

// expressionContext gives the value of a name such as inputs.folder, or a placeholder for it.
type expressionContext func(name string) string

// fill replaces each of the CI system's expressions in w by its value.
func (s scope) fill(w word) word {
	w.text = s.fillText(w.text)
	return w
}

func (s scope) fillText(text string) string {
	if !strings.Contains(text, "${{") && !strings.Contains(text, "$[[") {
		return text
	}
	value := func(inside string) string {
		if inside != "" && strings.ContainsAny(inside[:1], "?+|") { // a placeholder
			return "${{" + inside + "}}"
		}
		return evaluate(inside, s.context)
	}
	return replaceExpressions(replaceExpressions(text, "${{", "}}", value), "$[[", "]]", value)
}

func replaceExpressions(text, opening, closing string, replacement func(inside string) string) string {
	if !strings.Contains(text, opening) {
		return text
	}
	var out strings.Builder
	for {
		before, rest, _ := strings.Cut(text, opening)
		inside, after, closed := strings.Cut(rest, closing)
		if !closed {
			return out.String() + text
		}
		out.WriteString(before + replacement(inside))
		text = after
	}
}

// holds evaluates the `if` of a job or a step.
func (s scope) holds(condition node) truth {
	text := strings.TrimSpace(condition.Text())
	switch {
	case text == "":
		return yes
	case strings.Contains(text, "${{"):
		return isTruthy(s.fillText(text))
	}
	return isTruthy(evaluate(text, s.context))
}

func isTruthy(value string) truth {
	return forChoices(value, func(choice string) truth {
		if choice == "false" || choice == "0" {
			return no
		}
		return isEmpty(choice).not()
	})
}

func (t truth) value() string { return [...]string{"false", unknown(""), "true"}[t] }

var expressionToken = lazyRegexp(`'(?:[^']|'')*'|[\w.*-]+|&&|\|\||[=!<>]=|\S`)

// evaluate returns the value of a GitHub expression. What it does not understand is unknown.
func evaluate(text string, context expressionContext) string {
	if len(text) > maxLineBytes || context == nil {
		return unknown("")
	}
	e := evaluator{context: context, tokens: []string{strings.TrimSpace(text)}}
	if strings.ContainsAny(e.tokens[0], " \n'!&|=<>([") {
		e.tokens = expressionToken().FindAllString(text, -1)
	}
	value := e.parseOr()
	if e.failed || len(e.tokens) > 0 || len(value) > maxLineBytes {
		return unknown(text)
	}
	return value
}

type evaluator struct {
	tokens  []string
	context expressionContext
	failed  bool
}

func (e *evaluator) peek() string {
	if len(e.tokens) == 0 {
		return ""
	}
	return e.tokens[0]
}

func (e *evaluator) next() string {
	token := e.peek()
	e.failed = e.failed || token == ""
	e.tokens = e.tokens[min(1, len(e.tokens)):]
	return token
}

func (e *evaluator) expect(token string) {
	found := e.next()
	e.failed = e.failed || found != token
}

func (e *evaluator) parseOr() string {
	left := e.parseAnd()
	for e.peek() == "||" {
		e.next()
		right := e.parseAnd()
		switch isTruthy(left) {
		case no:
			left = right
		case maybe:
			left = firstTruthy(left, right)
		}
	}
	return left
}

// firstTruthy is `left || right` for a left that may or may not hold.
func firstTruthy(left, right string) string {
	var values []string
	for _, choice := range choices(left) {
		if isTruthy(choice) != no {
			values = append(values, choice)
		}
	}
	return oneOf(left+right, append(values, right)...)
}

func (e *evaluator) parseAnd() string {
	left := e.comparison()
	for e.peek() == "&&" {
		e.next()
		right := e.comparison()
		switch isTruthy(left) {
		case yes:
			left = right
		case maybe:
			left = oneOf(right, "false", right)
		}
	}
	return left
}

func (e *evaluator) comparison() string {
	left := e.operand()
	switch e.peek() {
	case "==", "!=":
		negated := e.next() == "!="
		same := equals(strings.ToLower(left), strings.ToLower(e.operand()))
		if negated {
			same = same.not()
		}
		return same.value()
	case "<", ">", "<=", ">=":
		e.next()
		e.operand()
		return maybe.value()
	}
	return left
}

func (e *evaluator) operand() string {
	token := e.next()
	switch {
	case e.failed:
		return ""
	case token == "!":
		return isTruthy(e.operand()).not().value()
	case token == "(":
		value := e.parseOr()
		e.expect(")")
		return value
	case len(token) > 1 && token[0] == '\'':
		return strings.ReplaceAll(token[1:len(token)-1], "''", "'")
	case token == "null":
		return ""
	case token == "true" || token == "false" || token[0] >= '0' && token[0] <= '9':
		return token
	case e.peek() == "(":
		return e.skipPath(callFunction(strings.ToLower(token), e.arguments()))
	}
	return e.skipPath(e.context(token))
}

func (e *evaluator) arguments() []string {
	var args []string
	e.next()
	for !e.failed && e.peek() != ")" {
		args = append(args, e.parseOr())
		if e.peek() != ")" {
			e.expect(",")
		}
	}
	e.expect(")")
	return args
}

// skipPath passes over the [0] or .name after a value, which makes it unknown.
func (e *evaluator) skipPath(value string) string {
	for e.peek() == "[" || strings.HasPrefix(e.peek(), ".") {
		token := e.next()
		if token == "[" {
			e.parseOr()
			e.expect("]")
		}
		value = unknown("")
	}
	return value
}

func callFunction(name string, args []string) string {
	switch {
	case name == "always" || name == "success":
		return yes.value()
	case name == "fromjson" && len(args) == 1:
		return args[0]
	case name == "format" && len(args) > 0:
		text := args[0]
		for i, arg := range args[1:] {
			text = strings.ReplaceAll(word{text: text}.unlessTooLong().text, "{"+strconv.Itoa(i)+"}", arg)
		}
		return text
	case len(args) != 2 || isExpression(args[1]):
		return unknown(name)
	}
	part := strings.ToLower(args[1])
	return forChoices(strings.ToLower(args[0]), func(text string) truth {
		start := knownStart(text)
		switch {
		case name == "startswith" && (start == text || len(start) >= len(part) || !strings.HasPrefix(part, start)):
			return truthOf(strings.HasPrefix(start, part))
		case name == "contains" && start == text:
			return truthOf(strings.Contains(text, part))
		case name == "endswith" && start == text:
			return truthOf(strings.HasSuffix(text, part))
		}
		return maybe
	}).value()
}

// Package parse reads the values that people type. Flags, variables, the configuration file and the API share one
// parser for each type, so a value that one of them takes means the same to all.
package parse

import (
	"fmt"
	"strings"
	"unicode"
)

// IsBlank reports whether r is a space, or one of the invisible characters that editors and web pages add.
func IsBlank(r rune) bool {
	return unicode.IsSpace(r) || r == '\ufeff' || r == '\u200b' || r == '\u2060'
}

// Trim removes the blanks around a value, such as a file's byte order mark and its final newline.
func Trim(text string) string { return strings.TrimFunc(text, IsBlank) }

// Unquote trims a value, and removes one pair of quotes around it. An env file keeps those, where a shell drops them.
func Unquote(text string) string {
	text = Trim(text)
	last := len(text) - 1
	if last > 0 && text[0] == text[last] && (text[0] == '"' || text[0] == '\'') {
		return Trim(text[1:last])
	}
	return text
}

// Switch reads true, yes, on or 1, and their opposites, in any letter case.
func Switch(text string) (bool, error) {
	switch strings.ToLower(Unquote(text)) {
	case "true", "t", "yes", "y", "on", "1":
		return true, nil
	case "false", "f", "no", "n", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("%.40q is neither on nor off: write true or false", text)
}

// List splits text at its commas, and leaves out items that are empty.
func List(text string) []string {
	var items []string
	for item := range strings.SplitSeq(Unquote(text), ",") {
		item = Trim(item)
		if item != "" {
			items = append(items, item)
		}
	}
	return items
}

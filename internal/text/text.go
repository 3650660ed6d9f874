// Package text makes users' text safe to show in terminals and to paste into shells.
package text

import (
	"strconv"
	"strings"
	"unicode"
)

// Printable spells out as escapes whatever a terminal would obey or hide, so that s shows on one line, as it is.
func Printable(s string) string {
	var out strings.Builder
	for _, r := range s {
		if unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	// CI runners obey these markers anywhere in a line of a log.
	return strings.NewReplacer("##[", `#\x23[`, "##vso[", `#\x23vso[`).Replace(out.String())
}

// ShellWord returns s as one word of a POSIX shell, quoted only if it must be.
func ShellWord(s string) string {
	special := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("/.-_:@%+,", r)
	}
	if s != "" && !strings.ContainsFunc(s, special) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

// Clip returns at most limit bytes of s, in whole characters.
func Clip(s string, limit int) string {
	return strings.ToValidUTF8(s[:min(len(s), limit)], "")
}

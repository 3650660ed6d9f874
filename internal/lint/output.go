package lint

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/mitchellh/go-wordwrap"

	"github.com/lockd/lockd/internal/text"
)

const textWidth = 100

// Format writes a report in one way.
type Format func(io.Writer, *Report) error

// FormatNamed returns the format "text", "json" or "sarif".
func FormatNamed(name string) (Format, error) {
	switch strings.ToLower(name) {
	case "text":
		return writeText, nil
	case "json":
		return func(w io.Writer, r *Report) error { return writeJSON(w, r) }, nil
	case "sarif":
		return func(w io.Writer, r *Report) error { return writeJSON(w, newSARIF(r)) }, nil
	}
	return nil, fmt.Errorf("unknown format %q; use text, json or sarif", name)
}

func writeJSON[T *Report | sarifLog | []explanation | explanation](w io.Writer, value T) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

func writeText(w io.Writer, r *Report) error {
	out := bufio.NewWriter(w)
	counts, fixable := map[Severity]int{}, 0
	for _, f := range r.Findings {
		counts[f.Severity]++
		writeFinding(out, f)
		if f.certain && f.File != stdinName {
			fixable++
		}
	}
	for _, f := range r.Fixed {
		fmt.Fprintln(out, text.Printable(fmt.Sprintf("%s:%d: fixed: %s [%s]", f.File, f.Line, f.advice, f.Rule)))
	}
	for _, s := range r.Skipped {
		fmt.Fprintln(out, text.Printable(s.File+": skipped: "+s.Reason))
	}
	fmt.Fprintf(out, "%s checked: %s, %s, %s", count(r.checked, "file"),
		count(counts[Error], "error"), count(counts[Warning], "warning"), count(counts[Note], "note"))
	if len(r.Skipped) > 0 {
		fmt.Fprintf(out, "; %d skipped", len(r.Skipped))
	}
	if len(r.Fixed) > 0 {
		fmt.Fprintf(out, "; %d fixed", len(r.Fixed))
	}
	if fixable > 0 {
		fmt.Fprintf(out, ". `lockd lint --fix` mends %d", fixable)
	}
	if len(r.Findings) > 0 {
		fmt.Fprint(out, ". `lockd explain RULE` says more")
	}
	fmt.Fprintln(out, ".")
	return out.Flush()
}

func writeFinding(out io.Writer, f Finding) {
	fmt.Fprintln(out, text.Printable(fmt.Sprintf("%s:%d: %s: %s [%s]", f.File, f.Line, f.Severity, f.Message, f.Rule)))
	fmt.Fprintf(out, "  %4d | %s\n", f.Line, printableLine(f.sourceLine))
	label := "limits:"
	for depth, l := range f.Limits {
		from := fmt.Sprint("line ", l.Line)
		if l.File != "" {
			from = fmt.Sprintf("%s:%d", text.Printable(l.File), l.Line)
		}
		if l.Default {
			from = "default"
		}
		fmt.Fprintf(out, "  %-7s %*s%s: %s (%s)\n", label, 2*depth, "", text.Printable(l.Name), l.Value, from)
		label = ""
	}
	if len(f.Places) > 0 {
		fmt.Fprintln(out, "  places: "+text.Printable(listPlaces(f.Places)))
	}
	const margin = "\n          "
	why := wordwrap.WrapString(f.Why, textWidth-uint(len(margin)))
	fmt.Fprintln(out, "  why:    "+strings.ReplaceAll(why, "\n", margin))
	fmt.Fprintln(out, "  fix:    "+text.Printable(f.advice)) // on one line, since it may hold a command to copy
	for _, r := range f.Patch {
		fmt.Fprintf(out, "  replace line %d with:\n", r.Line)
		for line := range strings.SplitSeq(r.Text, "\n") {
			fmt.Fprintln(out, printableLine(line))
		}
	}
	fmt.Fprintln(out)
}

// maxPlaces is how many of a finding's places the text shows.
const maxPlaces = 12

// listPlaces names each file once: a.yml:7,12 b.sh:3.
func listPlaces(places []Place) string {
	list := ""
	for i, p := range places[:min(len(places), maxPlaces)] {
		if i > 0 && places[i-1].File == p.File {
			list += fmt.Sprint(",", p.Line)
		} else {
			list += fmt.Sprintf(" %s:%d", p.File, p.Line)
		}
	}
	if len(places) > maxPlaces {
		list += fmt.Sprintf(" and %d more, which --json lists", len(places)-maxPlaces)
	}
	return list[1:]
}

// printableLine keeps tabs, so that a line can be pasted back.
func printableLine(line string) string {
	parts := strings.Split(line, "\t")
	for i, part := range parts {
		parts[i] = text.Printable(part)
	}
	return strings.Join(parts, "\t")
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

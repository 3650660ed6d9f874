package text

import (
	"os/exec"
	"testing"
)

func TestPrintable(t *testing.T) {
	for in, want := range map[string]string{
		"café 東京 a\\b":       "café 東京 a\\b",
		"a\r\n::error::b":    `a\r\n::error::b`,
		"a ##[error]b":       `a #\x23[error]b`,
		"\x1b[2J\u009b":      `\x1b[2J\u009b`,
		"left\u202eright\tx": `left\u202eright\tx`,
	} {
		got := Printable(in)
		if got != want {
			t.Errorf("Printable(%q) = %q, want %q", in, got, want)
		}
	}
}

func TestShellWordComesBackFromAShellUnchanged(t *testing.T) {
	for _, word := range []string{"", "prod/net", "a b", "it's", "$(echo x)`echo y`", "*", "~", "a\nb", `\"`} {
		got, err := exec.Command("sh", "-c", "printf '[%s]' "+ShellWord(word)).Output()
		want := "[" + word + "]"
		if err != nil || string(got) != want {
			t.Errorf("ShellWord(%q) came back as %q, %v", word, got, err)
		}
	}
}

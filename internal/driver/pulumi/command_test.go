package pulumi

import (
	"slices"
	"strings"
	"testing"
)

// commandLine sets the variables with which a line begins, and returns the rest as Pulumi's arguments.
func commandLine(t *testing.T, line string) []string {
	words := strings.Fields(line)
	for len(words) > 0 && strings.HasPrefix(words[0], "PULUMI_") {
		name, value, _ := strings.Cut(words[0], "=")
		t.Setenv(name, value)
		words = words[1:]
	}
	return append([]string{"pulumi"}, words...)
}

func TestCommandLines(t *testing.T) {
	const selected = ""
	for _, c := range []struct {
		line, operation string
		stacks          []string
	}{
		{"--non-interactive up -s dev", "apply", []string{"dev"}},
		{"--color never -C app destroy -ysdev", "destroy", []string{"dev"}},
		{"up --skip-preview --stack=dev -mstrict", "apply", []string{"dev"}},
		{"up -m -sorry --diff", "apply", []string{selected}},
		{"up -rs dev", "apply", []string{"dev"}},
		{"up --refresh -s dev", "apply", []string{"dev"}},
		{"PULUMI_OPTION_STACK=prod up", "apply", []string{"prod"}},
		{"PULUMI_OPTION_STACK=prod up -s dev", "apply", []string{"dev"}},
		{"refresh", "refresh", []string{selected}},
		{"stack rm --yes old", "stack", []string{"old"}},
		{"stack init --secrets-provider x new", "stack", []string{"new"}},
		{"stack select -c new", "stack", []string{"new"}},
		{"stack select dev", "stack", nil},
		{"stack rename new", "stack", []string{selected}},
		{"stack migrate file://~ acme/shop/dev", "stack", []string{"dev"}},
		{"stack migrate file://~ dev --target new", "stack", []string{"new"}},
		{"state delete urn", "state", []string{selected}},
		{"state modify -s dev", "state", []string{"dev"}},
		{"state promote snippet", "state", []string{selected}},
		{"state move --source a --dest b urn", "state", []string{"a", "b"}},
		{"PULUMI_OPTION_DEST=b state mv urn", "state", []string{selected, "b"}},
		{"do aws:s3:Bucket create logs --stack input", "do", []string{selected}},
		{"do --stateless aws:s3:Bucket create", "do", nil},
		{"do aws:s3:Bucket read id", "do", nil},
		{"do aws:s3:Bucket delete logs --dry-run", "plan", nil},
		{"preview", "plan", nil},
		{"destroy --preview-only", "plan", nil},
		{"PULUMI_OPTION_PREVIEW_ONLY=1 destroy", "plan", nil},
		{"PULUMI_OPTION_PREVIEW_ONLY=1 up", "apply", []string{selected}},
		{"stack output up", "stack", nil},
		{"up --help", "help", nil},
		{"", "", nil},
	} {
		t.Run(c.line, func(t *testing.T) {
			argv := commandLine(t, c.line)
			parsed, err := parse(argv)
			if err != nil || !slices.Equal(parsed.stacks(), c.stacks) || Operation(argv) != c.operation {
				t.Errorf("got %s %q, %v; want %s %q", Operation(argv), parsed.stacks(), err, c.operation, c.stacks)
			}
		})
	}
}

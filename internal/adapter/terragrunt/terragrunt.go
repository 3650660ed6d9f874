// Package terragrunt gets lockd between Terragrunt and each Terraform that it starts. Terragrunt has no lock of its
// own: each unit's run finds that of its backend.
package terragrunt

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// PathVariable tells Terragrunt which program to run as Terraform.
const PathVariable = "TG_TF_PATH"

var (
	pathFlags = []string{"tf-path", "terragrunt-tfpath"}
	dirFlags  = []string{"working-dir", "terragrunt-working-dir"}
)

// Is reports whether a program's file name is Terragrunt's, also as its releases are named.
func Is(program string) bool {
	name := filepath.Base(program)
	return name == "terragrunt" || strings.HasPrefix(name, "terragrunt_")
}

// Command is a command line of Terragrunt's.
type Command struct{ argv []string }

// Parse takes argv[0] for Terragrunt.
func Parse(argv []string) Command { return Command{argv} }

// rewrite returns the command line with each value of some flags passed through change.
func (c Command) rewrite(flags []string, change func(value string) string) []string {
	argv := slices.Clone(c.argv)
	for i := 1; i < len(argv) && argv[i] != "--"; i++ {
		flag, value, joined := strings.Cut(argv[i], "=")
		switch {
		case !strings.HasPrefix(flag, "-") || !slices.Contains(flags, strings.TrimLeft(flag, "-")):
		case joined:
			argv[i] = flag + "=" + change(value)
		case i+1 < len(argv):
			i++
			argv[i] = change(argv[i])
		}
	}
	return argv
}

func (c Command) value(flags []string) (last string) {
	c.rewrite(flags, func(value string) string { last = value; return value })
	return last
}

// Through returns the command line with link in place of any --tf-path, which would beat [PathVariable].
func (c Command) Through(link string) []string {
	return c.rewrite(pathFlags, func(string) string { return link })
}

// Terraform returns the program that Terragrunt would run by itself: an absolute path, or a name to look up.
func (c Command) Terraform(ctx context.Context) (string, error) {
	dir, err := filepath.Abs(cmp.Or(c.value(dirFlags), os.Getenv("TG_WORKING_DIR"), os.Getenv("TERRAGRUNT_WORKING_DIR")))
	if err != nil {
		return "", err
	}
	program := cmp.Or(c.value(pathFlags), os.Getenv(PathVariable), os.Getenv("TERRAGRUNT_TFPATH"))
	switch {
	case program == "":
		return configuredProgram(ctx, dir)
	case strings.Contains(program, "/") && !filepath.IsAbs(program):
		return filepath.Join(dir, program), nil
	}
	return program, nil
}

package shim

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// TerragruntVariable tells Terragrunt which program to run as Terraform.
const TerragruntVariable = "TG_TF_PATH"

var (
	pathFlags = []string{"tf-path", "terragrunt-tfpath"}
	dirFlags  = []string{"working-dir", "terragrunt-working-dir"}
)

// IsTerragrunt reports whether a program's file name is Terragrunt's, also as its releases are named.
func IsTerragrunt(program string) bool {
	name := filepath.Base(program)
	return name == "terragrunt" || strings.HasPrefix(name, "terragrunt_")
}

// TerragruntProgram returns the program that the user has told Terragrunt to run, or "" if it chooses for itself,
// from PATH. argv is Terragrunt's command line, or nil if a script starts it.
func TerragruntProgram(argv []string) string {
	program := cmp.Or(flagValue(argv, pathFlags), os.Getenv(TerragruntVariable), os.Getenv("TERRAGRUNT_TFPATH"))
	if !strings.Contains(program, "/") || filepath.IsAbs(program) {
		return program
	}
	if argv == nil {
		return "" // there is no telling where it starts from
	}
	dir := cmp.Or(flagValue(argv, dirFlags), os.Getenv("TG_WORKING_DIR"), os.Getenv("TERRAGRUNT_WORKING_DIR"))
	program, _ = filepath.Abs(filepath.Join(dir, program)) // with no working directory, Terragrunt fails too
	return program
}

// TerragruntThrough returns the command line with path in place of any --tf-path, which beats [TerragruntVariable].
func TerragruntThrough(argv []string, path string) []string {
	return rewriteFlags(argv, pathFlags, func(string) string { return path })
}

// rewriteFlags returns the command line with each value of some flags passed through change.
func rewriteFlags(argv, flags []string, change func(value string) string) []string {
	argv = slices.Clone(argv)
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

func flagValue(argv, flags []string) (last string) {
	rewriteFlags(argv, flags, func(value string) string {
		last = value
		return value
	})
	return last
}

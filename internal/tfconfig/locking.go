package tfconfig

import (
	"errors"
	"slices"
	"strconv"
	"strings"
)

// Locking is what a command does about its state's lock.
type Locking int

const (
	// Stateless commands read and write no state.
	Stateless Locking = iota
	// Unlocked commands take no lock, or none that lockd could foresee.
	Unlocked
	// OwnLock commands take a lock that nobody can hold for them.
	OwnLock
	// Replaceable commands take the state's lock, and none with -lock=false.
	Replaceable
)

// Locking classifies a Terraform command. A subcommand that it does not know is left to lock for itself.
func (c Command) Locking() Locking {
	asksAbout := func(word string) bool {
		return slices.Contains(strings.Fields("-h -help --help -v -version --version"), word)
	}
	if slices.ContainsFunc(c.head, asksAbout) || c.hasFlag("h", "help", "v", "version") {
		return Stateless
	}
	switch c.subcommand {
	case "", "version", "fmt", "validate", "get", "login", "logout", "force-unlock":
		return Stateless
	case "plan", "apply", "destroy", "refresh", "import", "taint", "untaint", "state push", "workspace delete":
		return Replaceable
	case "state mv", "state rm", "state replace-provider":
		if c.hasFlag("state", "state-out") { // a local file, with a lock of its own
			return OwnLock
		}
		return Replaceable
	case "workspace new": // it ignores -lock=false, and fails if the state is there
		return OwnLock
	case "init":
		if slices.ContainsFunc(c.flags, func(f flag) bool { return f.name == "backend" && f.value == "false" }) {
			return Stateless
		}
		if c.hasFlag("migrate-state", "force-copy") { // a migration locks two states
			return OwnLock
		}
	case "console": // OpenTofu's locks, and has had no flag against it
		if c.IsOpenTofu() {
			return OwnLock
		}
	}
	return Unlocked
}

// IsInit reports whether the command sets the folder's backend up, or changes it.
func (c Command) IsInit() bool { return c.subcommand == "init" }

// CreatesWorkspace reports whether the command makes its workspace's state if there is none, under a lock that
// -lock=false does not turn off.
func (c Command) CreatesWorkspace() bool {
	return c.Locking() == Replaceable && c.subcommand != "workspace delete"
}

// DeclinesLock reports whether the user has asked, by -lock=false, that the command take none.
func (c Command) DeclinesLock() (declines bool) {
	for _, f := range c.flags {
		if f.name == "lock" {
			locks, err := strconv.ParseBool(f.value)
			declines = err == nil && !locks
		}
	}
	return declines
}

// OnlyRefreshes reports whether an apply changes no infrastructure, and so repairs nothing that a dead one has left.
func (c Command) OnlyRefreshes() bool { return c.hasFlag("refresh-only") }

// HasDetailedExitCode reports whether exit code 2 means success.
func (c Command) HasDetailedExitCode() bool { return c.hasFlag("detailed-exitcode") }

// WithoutLock returns the command line with -lock=false in place of any -lock of the user's. It is not put in
// TF_CLI_ARGS, which would reach every Terraform that this one starts.
func (c Command) WithoutLock() ([]string, error) {
	if len(c.operands) > len(c.tail) {
		return nil, errors.New("a TF_CLI_ARGS variable holds an argument that is not a flag, " +
			"so no flag can follow it; move that argument to the command line")
	}
	argv := append(slices.Clone(c.head), "-lock=false")
	for i, word := range c.tail {
		if !slices.ContainsFunc(c.flags, func(f flag) bool { return f.name == "lock" && f.at == c.fromVariables+i }) {
			argv = append(argv, word)
		}
	}
	return argv, nil
}

package main

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lockd/lockd/internal/docstest"
)

func TestCommandsPageIsCurrent(t *testing.T) {
	cobra.EnableCommandSorting = false // the page lists related commands together, as rootCommand adds them
	defer func() { cobra.EnableCommandSorting = true }()
	commands := commandsBelow(rootCommand())
	connection := &cobra.Command{}
	daemonFlags(connection)

	var page strings.Builder
	page.WriteString("## All commands\n\n" + docstest.Header("Command", "What it does"))
	for _, cmd := range commands {
		anchor := strings.ReplaceAll(cmd.CommandPath(), " ", "-")
		page.WriteString(docstest.Row(fmt.Sprintf("[`%s`](#%s)", cmd.CommandPath(), anchor), markdown(cmd.Short)))
	}
	page.WriteString("\n## Connection flags\n\nThe commands that call a daemon share these flags.\n\n")
	page.WriteString(flagTable(connection.Flags()))
	for _, cmd := range commands {
		page.WriteString("\n" + commandSection(cmd, connection.Flags()))
	}
	docstest.Check(t, "../../docs/reference/commands.md", page.String())
}

// commandsBelow returns the commands that do something, leaving out those that only group others.
func commandsBelow(parent *cobra.Command) (commands []*cobra.Command) {
	for _, cmd := range parent.Commands() {
		if cmd.HasSubCommands() {
			commands = append(commands, commandsBelow(cmd)...)
		} else if cmd.IsAvailableCommand() {
			commands = append(commands, cmd)
		}
	}
	return commands
}

func commandSection(cmd *cobra.Command, connection *pflag.FlagSet) string {
	description := cmd.Long
	if description == "" {
		description = cmd.Short + "."
	}
	section := fmt.Sprintf("## %s\n\n```text\n%s\n```\n\n%s\n", cmd.CommandPath(), cmd.UseLine(), markdown(description))
	if cmd.Example != "" {
		section += "\n```sh\n" + exampleIndent.ReplaceAllString(cmd.Example, "") + "\n```\n"
	}
	own, connects := withoutFlags(cmd.Flags(), connection)
	if own.HasAvailableFlags() {
		section += "\n" + flagTable(own)
	}
	if connects {
		section += "\nIt takes the [connection flags](#connection-flags).\n"
	}
	return section
}

// withoutFlags returns the flags that are not in shared, and true, if all of shared are among them.
// Otherwise it returns flags unchanged.
func withoutFlags(flags, shared *pflag.FlagSet) (rest *pflag.FlagSet, hadAll bool) {
	hadAll = true
	shared.VisitAll(func(want *pflag.Flag) {
		got := flags.Lookup(want.Name)
		hadAll = hadAll && got != nil && got.Usage == want.Usage
	})
	if !hadAll {
		return flags, false
	}
	rest = &pflag.FlagSet{}
	flags.VisitAll(func(flag *pflag.Flag) {
		if shared.Lookup(flag.Name) == nil {
			rest.AddFlag(flag)
		}
	})
	return rest, true
}

func flagTable(flags *pflag.FlagSet) string {
	table := docstest.Header("Flag", "Variable", "Default", "Meaning")
	flags.VisitAll(func(flag *pflag.Flag) {
		if !flag.Hidden {
			table += flagRow(flag)
		}
	})
	return table
}

func flagRow(flag *pflag.Flag) string {
	placeholder, usage := pflag.UnquoteUsage(flag)
	spelling := strings.TrimSpace("--" + flag.Name + " " + placeholder)
	if flag.Shorthand != "" {
		spelling = "-" + flag.Shorthand + ", " + spelling
	}
	variable := "none"
	if variableOf(flag) != noVariable {
		variable = docstest.Code(variableOf(flag))
	}
	var defaultValue string
	described := describedDefault.FindStringSubmatch(usage)
	switch {
	case described != nil:
		usage, defaultValue = described[1], markdown(described[2])
	case !zeroValue.MatchString(flag.DefValue):
		defaultValue = docstest.Code(flag.DefValue)
	}
	return docstest.Row(docstest.Code(spelling), variable, defaultValue, markdown(usage))
}

var (
	exampleIndent = regexp.MustCompile(`(?m)^  `)
	// describedDefault matches the usage of a flag whose default is given in words, at the end.
	describedDefault = regexp.MustCompile(`^(.*) \(default:? ([^()]*)\)$`)
	zeroValue        = regexp.MustCompile(`^(|0|false|\[\])$`)
	// codeWord matches a code span, or a word of a help text that Markdown could take for a link or for markup.
	codeWord = regexp.MustCompile("`[^`]*`|" + `--[a-z][\w=-]*|[^\s(]*(?:://|[_$*<@])(?:\S*[^\s.,;:)])?`)
	// indentedLines matches a list or a table that a help text lays out with spaces.
	indentedLines = regexp.MustCompile(`(?m)^  .*(?:\n  .*)*`)
)

// markdown turns a help text, which is written for a terminal, into Markdown.
func markdown(help string) string {
	blocks := indentedLines.FindAllString(help, -1)
	var text strings.Builder
	for i, prose := range indentedLines.Split(help, -1) {
		text.WriteString(codeWord.ReplaceAllStringFunc(prose, func(word string) string {
			return docstest.Code(strings.Trim(word, "`"))
		}))
		if i < len(blocks) {
			text.WriteString("```text\n" + exampleIndent.ReplaceAllString(blocks[i], "") + "\n```")
		}
	}
	return text.String()
}

package lint

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// callPosition says what exec would do in front of a command.
type callPosition int

const (
	inSubshell callPosition = iota // nothing: in a pipeline, parentheses or the background, it replaces only a child
	midScript                      // replace the shell, and drop the rest of the script
	last                           // replace the shell, and lose nothing
)

// flow is what the shape of a script says about its commands.
type flow struct {
	calls map[*syntax.CallExpr]callPosition
	// lone is the script's only command, if it has no redirection.
	lone *syntax.CallExpr
	// forwardsSignals means that the script traps a stop signal and waits for a child: its author passes it on.
	forwardsSignals bool
}

func followFlow(sc *script) flow {
	f, file := flow{calls: map[*syntax.CallExpr]callPosition{}}, sc.file
	var trapsStop, trapsExit, waits bool
	if strings.Contains(sc.text, "trap") {
		syntax.Walk(file, func(part syntax.Node) bool {
			call, ok := part.(*syntax.CallExpr)
			if !ok || len(call.Args) == 0 {
				return true
			}
			waits = waits || call.Args[0].Lit() == "wait"
			if call.Args[0].Lit() == "trap" {
				for _, signal := range call.Args[1:] {
					trapsStop = trapsStop || isStopSignal(signal.Lit())
					trapsExit = trapsExit || strings.EqualFold(signal.Lit(), "EXIT")
				}
			}
			return true
		})
	}
	f.forwardsSignals = trapsStop && waits
	if trapsExit {
		f.mark(midScript, file.Stmts...)
	} else {
		f.mark(last, file.Stmts...)
	}
	if len(file.Stmts) == 1 && len(file.Stmts[0].Redirs) == 0 && !file.Stmts[0].Background {
		f.lone, _ = file.Stmts[0].Cmd.(*syntax.CallExpr)
	}
	return f
}

// mark records the commands that the shell's own process starts. final is the position of the last statement.
func (f flow) mark(final callPosition, stmts ...*syntax.Stmt) {
	for i, stmt := range stmts {
		position := final
		if i < len(stmts)-1 || stmt.Negated {
			position = midScript
		}
		if !stmt.Background {
			f.markCommand(position, stmt.Cmd)
		}
	}
}

func (f flow) markCommand(position callPosition, command syntax.Command) {
	switch c := command.(type) {
	case *syntax.CallExpr:
		f.calls[c] = position
	case *syntax.BinaryCmd:
		if c.Op == syntax.AndStmt || c.Op == syntax.OrStmt {
			f.mark(position, c.X, c.Y)
		}
	case *syntax.Block:
		f.mark(position, c.Stmts...)
	case *syntax.IfClause:
		for ; c != nil; c = c.Else {
			f.mark(position, c.Then...)
		}
	case *syntax.CaseClause:
		for _, item := range c.Items {
			f.mark(position, item.Stmts...)
		}
	case *syntax.ForClause:
		f.mark(midScript, c.Do...)
	case *syntax.WhileClause:
		f.mark(midScript, c.Do...)
	case *syntax.FuncDecl:
		f.mark(midScript, c.Body)
	}
}

// isStopSignal reports whether name is a signal on which Terraform and Pulumi stop gently.
func isStopSignal(name string) bool {
	return slices.Contains([]string{"INT", "TERM", "2", "15"}, strings.TrimPrefix(strings.ToUpper(name), "SIG"))
}

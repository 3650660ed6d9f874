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
	// onlyCall is the script's only command, if it has no redirection.
	onlyCall *syntax.CallExpr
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
		f.record(midScript, file.Stmts...)
	} else {
		f.record(last, file.Stmts...)
	}
	if len(file.Stmts) == 1 && len(file.Stmts[0].Redirs) == 0 && !file.Stmts[0].Background {
		f.onlyCall, _ = file.Stmts[0].Cmd.(*syntax.CallExpr)
	}
	return f
}

// record notes the position of each command that the shell's own process starts. The last statement's is final.
func (f flow) record(final callPosition, stmts ...*syntax.Stmt) {
	for i, stmt := range stmts {
		position := final
		if i < len(stmts)-1 || stmt.Negated {
			position = midScript
		}
		if !stmt.Background {
			f.recordCommand(position, stmt.Cmd)
		}
	}
}

func (f flow) recordCommand(position callPosition, command syntax.Command) {
	switch c := command.(type) {
	case *syntax.CallExpr:
		f.calls[c] = position
	case *syntax.BinaryCmd:
		if c.Op == syntax.AndStmt || c.Op == syntax.OrStmt {
			f.record(position, c.X, c.Y)
		}
	case *syntax.Block:
		f.record(position, c.Stmts...)
	case *syntax.IfClause:
		for ; c != nil; c = c.Else {
			f.record(position, c.Then...)
		}
	case *syntax.CaseClause:
		for _, item := range c.Items {
			f.record(position, item.Stmts...)
		}
	case *syntax.ForClause:
		f.record(midScript, c.Do...)
	case *syntax.WhileClause:
		f.record(midScript, c.Do...)
	case *syntax.FuncDecl:
		f.record(midScript, c.Body)
	}
}

// isStopSignal reports whether name is a signal on which Terraform and Pulumi stop gently.
func isStopSignal(name string) bool {
	return slices.Contains([]string{"INT", "TERM", "2", "15"}, strings.TrimPrefix(strings.ToUpper(name), "SIG"))
}

package rig

import "fmt"

// Goal is a figure that a benchmark has measured, beside the most that it may be.
type Goal struct {
	What string
	// Without and With are the two sides of the comparison, with their units. Without may be empty.
	Without, With string
	Result, Limit float64
}

// Print writes the goal as a row of the table that `make bench-goals` gathers. A miss fails nothing, since it may be
// the machine's.
func (g Goal) Print() {
	verdict := "met"
	if g.Result > g.Limit {
		verdict = "MISSED"
	}
	fmt.Printf("\ngoal: %-44s %9s %9s %7.2f %7.2f  %s\n", g.What, g.Without, g.With, g.Result, g.Limit, verdict)
}

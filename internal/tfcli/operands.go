package tfcli

import (
	"slices"
	"strings"
)

// Operands returns the arguments after the subcommand that are neither options
// nor their values, such as the "rm" of "state rm" or a saved plan.
func (inv Invocation) Operands() (operands []string) {
	for i := 0; i < len(inv.Args); i++ {
		switch arg := inv.Args[i]; {
		case arg == "--":
			return append(operands, inv.Args[i+1:]...)
		case !strings.HasPrefix(arg, "-") || arg == "-":
			operands = append(operands, arg)
		case slices.Contains(takesValue, strings.TrimLeft(arg, "-")):
			i++
		}
	}
	return operands
}

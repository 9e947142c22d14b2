package tf

import (
	"iter"
	"os"
	"slices"
	"strconv"
	"strings"
)

// takesValue lists the options whose value may be the next argument.
var takesValue = []string{
	"backend-config", "backup", "deprecation", "exclude", "exclude-file", "filter", "from-module",
	"generate-config-out", "json-into", "lock-timeout", "lockfile", "out", "parallelism", "plugin-dir",
	"replace", "state", "state-out", "target", "target-file", "test-directory", "var", "var-file",
}

// Options yields each option's name, without dashes, and its value. A switch without a value
// gives "true".
func (inv Invocation) Options() iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for i := 0; i < len(inv.Args) && inv.Args[i] != "--"; i++ {
			option, isOption := strings.CutPrefix(inv.Args[i], "-")
			if !isOption {
				continue // such as the "rm" of "state rm"
			}
			option, value, hasValue := strings.Cut(strings.TrimPrefix(option, "-"), "=")
			switch {
			case hasValue:
			case slices.Contains(takesValue, option) && i+1 < len(inv.Args):
				i++
				value = inv.Args[i]
			default:
				value = "true"
			}
			if !yield(option, value) {
				return
			}
		}
	}
}

// Values returns every value of an option.
func (inv Invocation) Values(name string) (values []string) {
	for option, value := range inv.Options() {
		if option == name {
			values = append(values, value)
		}
	}
	return values
}

// Value returns the last value of an option, which is the one that counts,
// or "".
func (inv Invocation) Value(name string) string {
	values := inv.Values(name)
	if len(values) == 0 {
		return ""
	}
	return values[len(values)-1]
}

// Bool returns the setting of a switch, or fallback if it has none.
func (inv Invocation) Bool(name string, fallback bool) bool {
	setting, err := strconv.ParseBool(inv.Value(name))
	if err != nil {
		return fallback
	}
	return setting
}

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

// streamPaths name a descriptor of the tool's own, which this process cannot look at.
var streamPaths = []string{"/dev/stdin", "/dev/fd/", "/proc/self/fd/"}

// ReadsOnce reports whether the command names an input that a second start may find
// empty, as in -var-file=<(…). The tool would then go on with the defaults.
func (inv Invocation) ReadsOnce() bool {
	inputs := inv.Operands()
	for _, option := range []string{"var-file", "backend-config", "target-file", "exclude-file"} {
		inputs = append(inputs, inv.Values(option)...)
	}
	return slices.Contains(inv.Args, "-") || slices.ContainsFunc(inputs, inv.IsStream)
}

// IsStream reports whether the tool would read path from a pipe, a terminal or a
// descriptor that it has inherited.
func (inv Invocation) IsStream(path string) bool {
	path = Resolve(inv.Dir, path)
	if slices.ContainsFunc(streamPaths, func(prefix string) bool { return strings.HasPrefix(path, prefix) }) {
		return true
	}
	info, err := os.Stat(path)
	return err == nil && !info.Mode().IsRegular() && !info.IsDir() && path != os.DevNull
}

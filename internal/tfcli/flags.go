package tfcli

import (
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

// Values returns every value of an option, whose name is given without
// dashes. A switch without a value gives "true".
func (inv Invocation) Values(name string) []string {
	var values []string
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

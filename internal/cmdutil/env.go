// Package cmdutil adapts an exec.Cmd that a caller has built, without changing
// what the caller asked of it.
package cmdutil

import (
	"runtime"
	"slices"
	"strings"
)

// Getenv returns the value that a child started with env would see, or "".
func Getenv(env []string, name string) string {
	for _, entry := range slices.Backward(env) {
		if defines(entry, name) {
			return entry[len(name)+1:]
		}
	}
	return ""
}

// Setenv returns a copy of env in which name has the value.
func Setenv(env []string, name, value string) []string {
	return append(Unsetenv(env, name), name+"="+value)
}

// Unsetenv returns a copy of env without the names. It is never nil, which
// os/exec would read as "inherit everything".
func Unsetenv(env []string, names ...string) []string {
	return slices.DeleteFunc(append([]string{}, env...), func(entry string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return defines(entry, name) })
	})
}

func defines(entry, name string) bool {
	if len(entry) <= len(name) || entry[len(name)] != '=' {
		return false
	}
	if runtime.GOOS == "windows" {
		return strings.EqualFold(entry[:len(name)], name)
	}
	return entry[:len(name)] == name
}

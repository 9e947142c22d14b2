//go:build !linux

package cmdutil

// OpenForWriting is false here: only Linux can tell before an exec.
func OpenForWriting(string) bool { return false }

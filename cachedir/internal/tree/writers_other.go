//go:build !linux

package tree

// AwaitWriters does nothing: only Linux can tell that a file is open for writing.
func AwaitWriters(string) error { return nil }

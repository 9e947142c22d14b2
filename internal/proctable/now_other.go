//go:build !linux

package proctable

// Now is later than any [Process.Start], which is unknown here.
func Now() Ticks { return 1 }

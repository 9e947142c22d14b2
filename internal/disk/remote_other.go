//go:build !linux

package disk

import (
	"context"
	"os"
)

// IsRemote reports false: network volumes are recognised only on Linux.
func IsRemote(string) bool { return false }

// Refresh does nothing: network volumes are recognised only on Linux.
func Refresh(string) error { return nil }

// RefreshTree does nothing: network volumes are recognised only on Linux.
func RefreshTree(context.Context, string) error { return nil }

// LockWasLost reports false: network volumes are recognised only on Linux.
func LockWasLost(*os.File) (bool, error) { return false, nil }

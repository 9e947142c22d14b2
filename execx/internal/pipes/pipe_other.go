//go:build !linux

package pipes

import "os"

func outputPipe() (r, w *os.File, err error) { return os.Pipe() }

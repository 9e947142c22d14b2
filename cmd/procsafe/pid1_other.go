//go:build !linux

package main

import "errors"

// runAsInit refuses: only a Linux container makes this program PID 1.
func runAsInit(stderr screen) int {
	return stderr.refuse(errors.New("procsafe serves as PID 1 on Linux alone: start it under an init"))
}

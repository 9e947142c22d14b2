//go:build !linux

package testkit

func leaveInitsSession() {}

//go:build !linux

package disk

import "time"

func birth(string) time.Time { return time.Time{} }

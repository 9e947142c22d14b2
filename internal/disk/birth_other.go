//go:build !linux

package disk

import "time"

func birth(string) (time.Time, error) { return time.Time{}, nil }

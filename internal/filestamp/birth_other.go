//go:build !linux

package filestamp

import "time"

func birth(string) time.Time { return time.Time{} }

//go:build unix && !linux

package filestamp

import "time"

func birth(string) time.Time { return time.Time{} }

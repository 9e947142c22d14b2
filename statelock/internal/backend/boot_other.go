//go:build !linux

package backend

import (
	"errors"
	"time"
)

func bootTime() (time.Time, error) { return time.Time{}, errors.ErrUnsupported }

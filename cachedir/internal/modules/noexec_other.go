//go:build unix && !linux

package modules

import "errors"

func installInMemory(string, string) (func(), error) { return nil, errors.ErrUnsupported }

//go:build !linux

package disk

import "errors"

func renameNoReplace(string, string) error { return errors.ErrUnsupported }

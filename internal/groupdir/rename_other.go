//go:build !linux

package groupdir

import "errors"

func renameNoReplace(string, string) error { return errors.ErrUnsupported }

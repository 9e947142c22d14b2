//go:build !linux

package disk

import (
	"errors"
	"os"
)

func startWriting(*os.File) error { return nil }

func flushVolumes(...string) error { return errors.ErrUnsupported }

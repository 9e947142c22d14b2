//go:build !linux

package disk

import (
	"errors"
	"os"
	"time"
)

func startWriting(*os.File) error { return nil }

func flushVolumes(...string) error { return errors.ErrUnsupported }

func birth(string) (time.Time, error) { return time.Time{}, nil }

func reflink(_, _ *os.File) error { return errors.ErrUnsupported }

func renameNoReplace(string, string) error { return errors.ErrUnsupported }

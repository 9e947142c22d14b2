//go:build !linux

package sidefile

import "errors"

// A rangeFile cannot be opened here, so there are no side files.
type rangeFile struct{}

func openRangeFile(string, bool) (rangeFile, error) { return rangeFile{}, errors.ErrUnsupported }

func (rangeFile) own(span) error                       { return errors.ErrUnsupported }
func (rangeFile) share(span, bool)                     {}
func (rangeFile) unlock(span)                          {}
func (rangeFile) owned(span) (span, bool)              { return span{}, false }
func (rangeFile) inUse(span) bool                      { return false }
func (rangeFile) readAt([]byte, int64) ([]byte, error) { return nil, errors.ErrUnsupported }
func (rangeFile) writeAt([]byte, int64) bool           { return false }
func (rangeFile) duplicate() (rangeFile, error)        { return rangeFile{}, errors.ErrUnsupported }
func (rangeFile) close()                               {}

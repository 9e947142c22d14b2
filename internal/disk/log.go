package disk

import (
	"errors"
	"os"
	"path/filepath"
)

// A Log is a private file that grows by lines. A line survives a kill once Add has
// returned, and a power cut once Flush has.
type Log struct {
	file  *os.File
	named bool // its name is known to be on the disk
}

// OpenLog creates the file if need be. The caller excludes other writers.
func OpenLog(path string) (*Log, error) {
	file, err := OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE, FileMode)
	if err != nil {
		return nil, err
	}
	log := &Log{file: file}
	if err := log.endTornLine(); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return log, nil
}

// endTornLine keeps a line that a crash has torn from spoiling the next.
func (l *Log) endTornLine() error {
	info, err := l.file.Stat()
	if err != nil || info.Size() == 0 {
		return err
	}
	var last [1]byte
	if _, err := l.file.ReadAt(last[:], info.Size()-1); err != nil || last[0] == '\n' {
		return err
	}
	return l.Add(nil)
}

// Add appends a line, which has no line end, by one write.
func (l *Log) Add(line []byte) error {
	_, err := l.file.Write(append(line, '\n'))
	return err
}

// Flush waits for the disk. It may run beside Add, but not beside itself.
func (l *Log) Flush() error {
	err := l.file.Sync()
	if err == nil && !l.named {
		err = FlushDir(filepath.Dir(l.file.Name()))
		l.named = err == nil
	}
	return err
}

// Close does not flush.
func (l *Log) Close() error { return l.file.Close() }

// AppendLine adds one line to a log, and waits for the disk.
func AppendLine(path string, line []byte) error {
	info, err := os.Lstat(path)
	existed := err == nil && info.Mode().IsRegular()
	log, err := OpenLog(path)
	if err != nil {
		return err
	}
	log.named = existed
	if err = log.Add(line); err == nil {
		err = log.Flush()
	}
	return errors.Join(err, log.Close())
}

package modules

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/gitmirror"
)

// requestLimit is far above what a command line can hold.
const requestLimit = 8 << 20

// A step is what git.sh is told to do next.
type step string

const (
	stepBorrow step = "borrow" // clone with an alternate, and report the exit code
	stepClone  step = "clone"  // the same without one
	stepExit   step = "exit"   // with the last code
	stepPlain  step = "plain"  // become git
)

// A line is the pair of pipes for one clone. Each side sees the end of its
// input when the other dies, so neither can be left waiting.
type line struct {
	requests, replies *os.File
	fields            *bufio.Reader

	// placeholder keeps requests from ending before a stand-in has opened it.
	placeholder *os.File
}

// openLine makes new pipes, and lets the next stand-in take them.
func openLine(dir string) (_ *line, err error) {
	l := &line{}
	defer func() {
		if err != nil {
			l.close()
		}
	}()
	requests := filepath.Join(dir, "requests")
	if l.replies, err = openPipe(filepath.Join(dir, "replies")); err != nil {
		return nil, err
	}
	if l.placeholder, err = openPipe(requests); err != nil {
		return nil, err
	}
	if l.requests, err = os.OpenFile(requests, os.O_RDONLY, 0); err != nil {
		return nil, err
	}
	l.fields = bufio.NewReader(io.LimitReader(l.requests, requestLimit))
	return l, disk.Unlink(filepath.Join(dir, "taken"))
}

func openPipe(path string) (*os.File, error) {
	if err := disk.Unlink(path); err != nil {
		return nil, err
	}
	if err := makePipe(path); err != nil {
		return nil, &fs.PathError{Op: "mkfifo", Path: path, Err: err}
	}
	return os.OpenFile(path, os.O_RDWR, 0)
}

// close may be called again, and beside a read, which it ends.
func (l *line) close() {
	for _, pipe := range []*os.File{l.placeholder, l.replies, l.requests} {
		_ = pipe.Close() // nothing is buffered
	}
}

func (l *line) readField() (string, error) {
	field, err := l.fields.ReadString(0)
	return strings.TrimSuffix(field, "\x00"), err
}

func (l *line) readNumber() (int, error) {
	field, err := l.readField()
	if err != nil {
		return 0, err
	}
	number, err := strconv.Atoi(field)
	if err != nil {
		return 0, errors.New("the stand-in for git has sent no number") // and the text may be a URL
	}
	return number, nil
}

// awaitRequest returns the directory and the arguments of a stand-in.
func (l *line) awaitRequest() (dir string, args []string, err error) {
	count, err := l.readNumber()
	_ = l.placeholder.Close() // it has served
	if err == nil {
		dir, err = l.readField()
	}
	for err == nil && len(args) < count {
		var arg string
		arg, err = l.readField()
		args = append(args, arg)
	}
	return dir, args, err
}

func (l *line) reply(next step, alternate string) error {
	_, err := fmt.Fprintln(l.replies, next, alternate)
	return err
}

// runClone is the Run of a gitmirror.Clone.
func (l *line) runClone(_ context.Context, alternate string) error {
	next := stepClone
	if alternate != "" {
		next = stepBorrow
	}
	if err := l.reply(next, alternate); err != nil {
		return err
	}
	code, err := l.readNumber()
	if err == nil && code != 0 {
		err = fmt.Errorf("git clone exited with status %d", code)
	}
	return err
}

// parseClone understands the clones of terraform and tofu, and no others:
//
//	clone [--depth N --branch NAME] [--] URL DIR
func parseClone(args []string) (clone gitmirror.Clone, understood bool) {
	if len(args) == 0 || args[0] != "clone" {
		return clone, false
	}
	args = args[1:]
	if len(args) > 2 && args[0] == "--depth" {
		if clone.Depth, _ = strconv.Atoi(args[1]); clone.Depth < 1 { // as it is after an error
			return clone, false
		}
		if args = args[2:]; len(args) > 2 && args[0] == "--branch" {
			clone.Branch, args = args[1], args[2:]
		}
	}
	if len(args) > 0 && args[0] == "--" {
		args = args[1:]
	}
	if len(args) != 2 || slices.ContainsFunc(args, func(arg string) bool { return arg == "" || arg[0] == '-' }) {
		return clone, false
	}
	clone.URL, clone.Dir = args[0], args[1]
	return clone, true
}

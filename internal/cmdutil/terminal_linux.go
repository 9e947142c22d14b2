package cmdutil

import (
	"errors"
	"io"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// pausedTerminal is how long the last output waits for a terminal that takes
	// none, as after Ctrl-S.
	pausedTerminal = time.Minute
	// ptyCapacity is more than the kernel buffers for a pseudo-terminal.
	ptyCapacity = 128 << 10
)

// A terminalRelay copies a pseudo-terminal's output to an observer and to the
// real terminal.
type terminalRelay struct {
	master, tty, terminal *os.File
	observer, screen      io.Writer // screen leads to terminal
	done                  chan struct{}
}

// watchTerminal returns a pseudo-terminal to use in place of terminal, and the
// relay to close after its use. It reports false if the file is no terminal, or
// if the system has none to spare: a pipe then costs only the line width.
func watchTerminal(terminal *os.File, observer, screen io.Writer) (tty *os.File, relay io.Closer, ok bool) {
	var settings *unix.Termios
	err := Control(terminal, func(fd int) (err error) {
		settings, err = unix.IoctlGetTermios(fd, unix.TCGETS)
		return err
	})
	if err != nil {
		return nil, nil, false
	}
	r := &terminalRelay{terminal: terminal, observer: observer, screen: screen, done: make(chan struct{})}
	if r.master, r.tty, err = OpenPTY(); err != nil {
		return nil, nil, false
	}
	settings.Oflag &^= unix.OPOST // the real terminal adds the carriage returns
	if Control(r.tty, func(fd int) error { return unix.IoctlSetTermios(fd, unix.TCSETS, settings) }) != nil {
		_, _ = r.master.Close(), r.tty.Close()
		return nil, nil, false
	}
	r.copySize()
	go r.copyOutput()
	return r.tty, r, true
}

// OpenPTY returns the two ends of a new pseudo-terminal.
func OpenPTY() (master, tty *os.File, err error) {
	if master, err = os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0); err != nil {
		return nil, nil, err
	}
	err = Control(master, func(fd int) error {
		number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
		if err = errors.Join(err, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0)); err == nil {
			tty, err = os.OpenFile("/dev/pts/"+strconv.Itoa(int(number)), os.O_RDWR|unix.O_NOCTTY, 0)
		}
		return err
	})
	if err != nil {
		return nil, nil, errors.Join(err, master.Close())
	}
	return master, tty, nil
}

func (r *terminalRelay) copyOutput() {
	defer close(r.done)
	buffer := make([]byte, ptyCapacity)
	for {
		n, err := r.master.Read(buffer)
		if err != nil {
			break
		}
		r.show(buffer[:n])
		r.copySize() // a library cannot catch SIGWINCH
	}
	// Take what is left without waiting: a daemon may keep the other end open.
	left := 0
	_ = Control(r.master, func(fd int) error {
		for left < len(buffer) {
			n, err := unix.Read(fd, buffer[left:])
			if n <= 0 {
				return err
			}
			left += n
		}
		return nil
	})
	if left > 0 {
		r.show(buffer[:left])
	}
}

// show goes on after an error, so that a hang-up does not block the command
// while it saves its state.
func (r *terminalRelay) show(output []byte) {
	_, _ = r.observer.Write(output)
	_, _ = r.screen.Write(output)
}

func (r *terminalRelay) copySize() {
	_ = Control(r.terminal, func(from int) error { // on failure the old size stays
		size, err := unix.IoctlGetWinsize(from, unix.TIOCGWINSZ)
		if err != nil {
			return err
		}
		return Control(r.master, func(to int) error { return unix.IoctlSetWinsize(to, unix.TIOCSWINSZ, size) })
	})
}

// Close returns once all that was written so far has been copied.
func (r *terminalRelay) Close() error {
	err := errors.Join(r.tty.Close(), r.master.SetReadDeadline(time.Now()))
	ClosedWithin(r.done, pausedTerminal)
	return errors.Join(err, r.master.Close())
}

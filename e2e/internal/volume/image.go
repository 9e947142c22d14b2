package volume

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// A Format is a kind of file system on a disk.
type Format string

// The formats, each with its default mount options.
const (
	Ext4 Format = "ext4"
	XFS  Format = "xfs"
)

// Mkfs is the program that makes the format.
func (f Format) Mkfs() string { return "mkfs." + string(f) }

// LoopControl is the device that hands out loop devices.
const LoopControl = "/dev/loop-control"

// An Image is a [Volume] on a loop device. The device goes when the volume is
// unmounted, at the latest with its mount namespace.
type Image struct {
	dir, file, saved string
	format           Format
	device           string // such as loop3
}

// NewImage mounts an empty file system on dir, and keeps its images beside dir.
func NewImage(dir string, format Format) (*Image, error) {
	m := &Image{dir: dir, file: dir + ".img", saved: dir + ".saved.img", format: format}
	// Left to itself, ext4 would write its tables in the background.
	size, args := int64(64<<20), []string{"-q", "-b", "4096", "-I", "256", "-E", "lazy_itable_init=0,lazy_journal_init=0"}
	if format == XFS {
		size, args = 300<<20, []string{"-q"} // the least that it accepts
	}
	if err := errors.Join(os.WriteFile(m.file, nil, 0o600), os.Truncate(m.file, size)); err != nil {
		return nil, err
	}
	if err := run(format.Mkfs(), append(args, m.file)...); err != nil {
		return nil, err
	}
	return m, m.mount()
}

// Save implements [Volume].
func (m *Image) Save() error {
	// Not detached: the image is clean only once the unmount has finished.
	if err := unix.Unmount(m.dir, 0); err != nil {
		return os.NewSyscallError("unmount", err)
	}
	if err := copySparse(m.file, m.saved); err != nil {
		return err
	}
	return m.mount()
}

// Restore implements [Volume].
func (m *Image) Restore() error {
	if err := copySparse(m.saved, m.file+".next"); err != nil {
		return err
	}
	return m.switchTo(m.file + ".next")
}

// CommitJournal does what another program's fsync does: names and sizes reach
// the disk, and the content of files that nobody has flushed does not.
func (m *Image) CommitJournal() error {
	file, err := os.CreateTemp(m.dir, "neighbour")
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// Flush writes everything to the disk, as the kernel does twice a minute.
func (m *Image) Flush() error {
	dir, err := os.Open(m.dir)
	if err != nil {
		return err
	}
	return errors.Join(unix.Syncfs(int(dir.Fd())), dir.Close())
}

// CutPower replaces the volume with what has reached its disk, and so loses
// all that was only in memory. Kill its users first.
func (m *Image) CutPower() error {
	// A copy that overlaps a write would show a state that the disk never had.
	for range 1000 {
		before, idle, err := m.activity()
		if err != nil {
			return err
		}
		if err := copySparse(m.file, m.file+".next"); err != nil {
			return err
		}
		after, _, err := m.activity()
		if err != nil {
			return err
		}
		if idle && before == after {
			return m.switchTo(m.file + ".next")
		}
	}
	return fmt.Errorf("%s never came to rest", m.device)
}

// activity returns the device's counters, and whether no request is under way.
func (m *Image) activity() (counters string, idle bool, err error) {
	const inFlightField = 8
	data, err := os.ReadFile(filepath.Join("/sys/block", m.device, "stat"))
	fields := strings.Fields(string(data))
	return string(data), len(fields) > inFlightField && fields[inFlightField] == "0", err
}

// switchTo leaves the old file, now nameless, to take the writes of the unmount.
func (m *Image) switchTo(file string) error {
	if err := errors.Join(os.Rename(file, m.file), unmount(m.dir)); err != nil {
		return err
	}
	return m.mount()
}

func (m *Image) mount() error {
	device, err := attach(m.file)
	if err != nil {
		return err
	}
	defer device.Close()
	m.device = filepath.Base(device.Name())
	// Without these counters, CutPower could not tell that the disk is at rest.
	if on, err := os.ReadFile(filepath.Join("/sys/block", m.device, "queue/iostats")); string(on) != "1\n" {
		return errors.Join(fmt.Errorf("%s does not count its requests", m.device), err)
	}
	var options string
	if m.format == XFS {
		options = "nouuid" // the image that this one was copied from may still be mounted
	}
	return os.NewSyscallError("mount "+string(m.format), unix.Mount(device.Name(), m.dir, string(m.format), 0, options))
}

// attach returns a loop device that was free and now serves the file.
func attach(path string) (*os.File, error) {
	control, err := os.Open(LoopControl)
	if err != nil {
		return nil, err
	}
	defer control.Close()
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	config := unix.LoopConfig{Fd: uint32(file.Fd()), Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_AUTOCLEAR}}
	for {
		number, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
		if err != nil {
			return nil, os.NewSyscallError("finding a free loop device", err)
		}
		device, err := os.OpenFile(fmt.Sprint("/dev/loop", number), os.O_RDWR, 0)
		if err == nil {
			if err = unix.IoctlLoopConfigure(int(device.Fd()), &config); err == nil {
				return device, nil
			}
			device.Close()
		}
		// Someone else has just taken it, or is letting go of it.
		if !errors.Is(err, unix.EBUSY) && !errors.Is(err, unix.ENXIO) {
			return nil, fmt.Errorf("attaching loop device %d: %w", number, err)
		}
	}
}

func copySparse(from, to string) error { return run("cp", "--sparse=always", from, to) }

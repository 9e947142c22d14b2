package proctree

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"

	"github.com/procsafe/procsafe/internal/cmdutil"
)

// A Tree is a Job Object. A process leaves it only by CREATE_BREAKAWAY_FROM_JOB,
// which is how a daemon detaches on purpose.
type Tree struct {
	reporter
	job       windows.Handle
	leader    windows.Handle // keeps pid from being reused
	pid       uint32
	breakaway bool
	unread    bool // the job could not be asked for its members

	exit  chan struct{}
	state *os.ProcessState
	err   error
	peak  int64
}

// New prepares cmd. This and the methods of Tree keep the contracts in tree_unix.go.
func New(cmd *exec.Cmd, config Config) (*Tree, error) {
	if config.MaxMemory > 0 || config.Cgroup != "" {
		return nil, fmt.Errorf("execx: Options.MaxMemory and Options.Cgroup need Linux: %w", errors.ErrUnsupported)
	}
	var attr syscall.SysProcAttr
	if cmd.SysProcAttr != nil {
		attr = *cmd.SysProcAttr
	}
	// Suspended, it cannot start a child before it is in the job.
	attr.CreationFlags |= windows.CREATE_NEW_PROCESS_GROUP | windows.CREATE_SUSPENDED
	cmd.SysProcAttr = &attr
	return &Tree{breakaway: !config.AllLeftovers, exit: make(chan struct{})}, nil
}

func (t *Tree) Attach(leader *os.Process, _ []*os.File) error {
	t.pid = uint32(leader.Pid)
	if err := t.enterJob(); err != nil {
		_ = leader.Kill()
		_, _ = leader.Wait()
		t.closeHandles()
		return fmt.Errorf("execx: cannot put the process in a Job Object: %w", err)
	}
	go func() {
		defer close(t.exit)
		t.state, t.err = leader.Wait()
	}()
	return nil
}

func (t *Tree) enterJob() (err error) {
	if t.job, err = windows.CreateJobObject(nil, nil); err != nil {
		return err
	}
	if t.breakaway {
		limits, unpin := pinned[windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION]()
		defer unpin()
		limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_BREAKAWAY_OK
		if _, err := windows.SetInformationJobObject(t.job, windows.JobObjectExtendedLimitInformation,
			uintptr(unsafe.Pointer(limits)), uint32(unsafe.Sizeof(*limits))); err != nil {
			return err
		}
	}
	const rights = windows.PROCESS_SET_QUOTA | windows.PROCESS_TERMINATE | windows.PROCESS_SUSPEND_RESUME
	if t.leader, err = windows.OpenProcess(rights, false, t.pid); err != nil {
		return err
	}
	if err := windows.AssignProcessToJobObject(t.job, t.leader); err != nil {
		return err
	}
	// Package os has closed the handle of the thread, which ResumeThread needs.
	resume := windows.NewLazySystemDLL("ntdll.dll").NewProc("NtResumeProcess")
	if status, _, _ := resume.Call(uintptr(t.leader)); status != 0 {
		return windows.NTStatus(status)
	}
	return nil
}

// pinned returns a value whose address may be passed as a uintptr. On the stack it
// would move when the stack grows, and the call would use the old place.
func pinned[T any]() (value *T, unpin func()) {
	var pinner runtime.Pinner
	value = new(T)
	pinner.Pin(value)
	return value, pinner.Unpin
}

func query[T any](job windows.Handle, class int32) (T, error) {
	info, unpin := pinned[T]()
	defer unpin()
	err := windows.QueryInformationJobObject(job, class, uintptr(unsafe.Pointer(info)), uint32(unsafe.Sizeof(*info)), nil)
	return *info, err
}

// jobAccounting is JOBOBJECT_BASIC_ACCOUNTING_INFORMATION.
type jobAccounting struct {
	_               [4]int64
	_               [2]uint32
	activeProcesses uint32
	_               uint32
}

func (t *Tree) Alive() bool {
	info, err := query[jobAccounting](t.job, windows.JobObjectBasicAccountingInformation)
	t.unread = err != nil
	return !cmdutil.IsClosed(t.exit) || err == nil && info.activeProcesses > 0
}

// ask sends CTRL_BREAK, which reaches the whole console process group.
func (s Stop) ask(Cause) (keepAsking func()) {
	_ = windows.GenerateConsoleCtrlEvent(windows.CTRL_BREAK_EVENT, s.Tree.pid)
	return func() {}
}

// endedInOrder has only the exit code to go by.
func (t *Tree) endedInOrder() bool { return t.state != nil && t.state.Success() }

func (t *Tree) closeHandles() { _, _ = windows.CloseHandle(t.job), windows.CloseHandle(t.leader) }

func (t *Tree) Release() (*os.ProcessState, error) {
	limits, err := query[windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION](t.job, windows.JobObjectExtendedLimitInformation)
	if err == nil {
		t.peak = int64(limits.PeakJobMemoryUsed)
	}
	t.closeHandles()
	if !cmdutil.IsClosed(t.exit) {
		return nil, errors.New("the command has outlived its job's termination")
	}
	return t.state, t.err
}

func (t *Tree) Unsure() bool            { return t.unread }
func (t *Tree) Kill() bool              { return windows.TerminateJobObject(t.job, 1) == nil }
func (t *Tree) Exited() <-chan struct{} { return t.exit }

// The job keeps track of its members by itself.
func (*Tree) Mark(*exec.Cmd, int) {}
func (*Tree) NarrowToLeftovers()  {}
func (*Tree) Watch()              {}
func (*Tree) Scan()               {}
func (*Tree) Run() Run            { return Run{} }
func (*Tree) Busy() bool          { return false }

func (t *Tree) Usage() (peakMemory int64, cpu time.Duration) {
	if cmdutil.IsClosed(t.exit) && t.state != nil {
		cpu = t.state.UserTime() + t.state.SystemTime()
	}
	return t.peak, cpu
}

func (t *Tree) WritesTo(files []fs.FileInfo) bool { return len(files) > 0 && t.Alive() }

func (*Tree) Start(cmd *exec.Cmd) error  { return cmd.Start() }
func (*Tree) OverLimit() <-chan struct{} { return nil }
func (*Tree) Abandon()                   {}

package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/procsafe/procsafe/execx"
)

const (
	// lifetime ends a child of the fault matrix that nobody stops.
	lifetime = 10 * time.Second
	cleanUp  = 150 * time.Millisecond
)

// self returns the argv that makes this program play a role.
func self(role string, args ...string) []string {
	program, err := os.Executable()
	if err != nil {
		program = os.Args[0]
	}
	return append([]string{program, "-role", role}, args...)
}

// inFreshProcess returns the number that a role prints, which is about its own
// process and so is unaffected by the other measures.
func inFreshProcess(role string, args ...string) (int, error) {
	argv := self(role, args...)
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(string(bytes.TrimSpace(out)))
}

func play(role string, args []string) error {
	number := func(i int) int {
		n, _ := strconv.Atoi(args[i])
		return n
	}
	switch role {
	case "child":
		return playChild(args[0], args[1])
	case "runner":
		t := task{argv: self("child", "cleans", args[1]), opts: execx.Options{Watchdog: true}}
		return contenders[number(0)].run(context.Background(), t)
	case "grow":
		return playGrower()
	case "write":
		return playWriter(number(0), number(1))
	case "threads":
		return printThreads(contenders[number(0)])
	case "memory":
		return printPeakMemory(number(0), outputCases[number(1)])
	}
	return fmt.Errorf("no role is named %q", role)
}

// playChild writes its pid to dir. On SIGTERM it "cleans" up, or "ignores" it.
func playChild(manner, dir string) error {
	term := make(chan os.Signal, 1)
	signal.Notify(term, syscall.SIGTERM)
	if manner == "ignores" {
		term = nil
	}
	if err := os.Symlink(strconv.Itoa(os.Getpid()), filepath.Join(dir, "pid")); err != nil {
		return err
	}
	if manner == "freezes" {
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
	}
	select {
	case <-time.After(lifetime):
		return nil
	case <-term:
		time.Sleep(cleanUp)
		return os.WriteFile(filepath.Join(dir, "cleaned"), nil, 0o644)
	}
}

// playWriter prints size bytes, in lines of the given length or as one line.
func playWriter(size, lineLength int) error {
	block := bytes.Repeat([]byte("x"), 64_000)
	for end := lineLength; lineLength > 0 && end <= len(block); end += lineLength {
		block[end-1] = '\n'
	}
	for ; size > 0; size -= len(block) {
		if _, err := os.Stdout.Write(block[:min(size, len(block))]); err != nil {
			return err
		}
	}
	return nil
}

// ownStatus returns a number from /proc/self/status.
func ownStatus(name string) (int, error) {
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), "\n"+name+":")
	var n int
	_, err = fmt.Sscan(rest, &n)
	return n, err
}

package lockfile_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/procsafe/procsafe/lockfile"
)

func ExampleDo() {
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)

	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	opts := lockfile.Options{
		Purpose: "plan of pull request 7",
		OnWait:  func(holder lockfile.Holder) { fmt.Println("waiting for", holder) },
	}
	err := lockfile.Do(ctx, filepath.Join(dir, "workspace"), opts, func(context.Context) error {
		fmt.Println("alone in the workspace")
		return nil
	})
	if err != nil {
		log.Print(err)
	}
	// Output: alone in the workspace
}

func ExampleAcquire() {
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)
	ctx, path := context.Background(), filepath.Join(dir, "cache")

	reader, err := lockfile.Acquire(ctx, path, lockfile.Options{Shared: true})
	if err != nil {
		log.Print(err)
		return
	}
	defer func() { _ = reader.Release() }()

	_, err = lockfile.Acquire(ctx, path, lockfile.Options{NoWait: true})
	fmt.Println("in use:", errors.Is(err, lockfile.ErrLocked))
	// Output: in use: true
}

func ExampleAcquireSlot() {
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)

	for plan := range 3 {
		slot, err := lockfile.AcquireSlot(context.Background(), dir, 2, lockfile.Options{NoWait: true})
		fmt.Println("plan", plan, "may run:", err == nil)
		if err == nil {
			defer func() { _ = slot.Release() }()
		}
	}
	// Output:
	// plan 0 may run: true
	// plan 1 may run: true
	// plan 2 may run: false
}

// The lock lasts as long as git does, even if this process is killed.
func ExampleLock_File() {
	lock, err := lockfile.Acquire(context.Background(), "/data/locks/repo", lockfile.Options{Inherit: true})
	if err != nil {
		log.Print(err)
		return
	}
	defer func() { _ = lock.Release() }()

	cmd := exec.Command("git", "-C", "/data/repo", "fetch")
	cmd.ExtraFiles = []*os.File{lock.File()}
	if err := cmd.Run(); err != nil {
		log.Print(err)
	}
}

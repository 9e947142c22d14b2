package nfstest

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/procsafe/procsafe/cachedir"
	"github.com/procsafe/procsafe/gitguard"
	"github.com/procsafe/procsafe/internal/testkit"
	"github.com/procsafe/procsafe/lockfile"
)

// The helpers run on the clients. They say what they do, and where a test must
// hold them still they wait for a line.
var helpers = testkit.Helpers{
	"lock":   helper(holdLock),
	"ensure": helper(ensure),
	"sync":   helper(syncTo),
}

var (
	ctx    = context.Background()
	stdin  = bufio.NewScanner(os.Stdin)
	logger = slog.New(slog.NewTextHandler(os.Stdout, nil))
)

func helper(run func(args []string) error) func([]string) int {
	return func(args []string) int {
		if err := run(args); err != nil {
			fmt.Println("error:", err)
			return 1
		}
		return 0
	}
}

// holdLock takes PATH [shared] [nowait], and checks it for each line.
func holdLock(args []string) error {
	lock, err := lockfile.Acquire(ctx, args[0], lockfile.Options{
		Shared: slices.Contains(args, "shared"), NoWait: slices.Contains(args, "nowait"), Logger: logger,
		OnWait: func(holder lockfile.Holder) { fmt.Println("behind", holder.Host) },
	})
	if err != nil {
		return err
	}
	fmt.Println("holding")
	for stdin.Scan() && stdin.Text() == "check" {
		err := lock.Check()
		fmt.Println("checked:", err, "lost:", errors.Is(err, lockfile.ErrLost))
	}
	return lock.Release()
}

// ensure takes CACHE KEY [slowly] [hold].
func ensure(args []string) error {
	cache := must(cachedir.Open(args[0], cachedir.Options{Logger: logger}))
	entry, err := cache.Ensure(ctx, args[1], func(_ context.Context, dir string) error {
		return fill(dir, func() {
			if fmt.Println("filling"); slices.Contains(args, "slowly") {
				stdin.Scan()
			}
		})
	})
	if err != nil {
		return err
	}
	if slices.Contains(args, "hold") {
		fmt.Println("holding")
		stdin.Scan()
	}
	return errors.Join(checkFilled(entry.Dir), entry.Release())
}

var entryFiles = []string{"first", "deep/er/second"}

// fill makes each file's parents, as unpacking an archive does.
func fill(dir string, halfway func()) error {
	for i, name := range entryFiles {
		if i == 1 {
			halfway()
		}
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, []byte(name), 0o666)); err != nil {
			return err
		}
	}
	return nil
}

func checkFilled(dir string) error {
	for _, name := range entryFiles {
		if content, err := os.ReadFile(filepath.Join(dir, name)); string(content) != name {
			return errors.Join(fmt.Errorf("the entry is damaged: %s holds %q", name, content), err)
		}
	}
	return nil
}

// syncTo takes DIR URL REV [force] [mirrors], with the mirrors beside DIR.
func syncTo(args []string) error {
	opts := gitguard.Options{Logger: logger}
	if slices.Contains(args, "mirrors") {
		opts.Mirrors = filepath.Join(filepath.Dir(args[0]), "mirrors")
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	commit, err := must(gitguard.Open(args[0], opts)).Sync(ctx, gitguard.Source{URL: args[1], Rev: args[2], Force: slices.Contains(args, "force")})
	if err == nil {
		fmt.Println("synced to", commit)
	}
	return err
}

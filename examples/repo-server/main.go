// Command repo-server keeps many repositories in step at once, as Argo CD's
// repo server does, and reports on a repository's locks without touching them.
//
//	repo-server [-parallel N] [-timeout D] sync DATA URL[#REV]...
//	repo-server locks DIR
package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/gitguard"
)

const usage = "usage: repo-server [-parallel N] [-timeout D] sync DATA URL[#REV]...\n       repo-server locks DIR"

func main() {
	parallel := flag.Int("parallel", 4, "repositories to sync at a time")
	timeout := flag.Duration("timeout", 5*time.Minute, "limit for one attempt of one git command")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	opts := gitguard.Options{
		Exec:   execx.Options{Timeout: *timeout},
		Logger: slog.New(slog.NewTextHandler(os.Stderr, nil)),
	}

	err := errors.New(usage)
	switch args := flag.Args(); {
	case len(args) > 2 && args[0] == "sync" && *parallel > 0:
		err = syncAll(ctx, os.Stdout, opts, *parallel, args[1], args[2:])
	case len(args) == 2 && args[0] == "locks":
		err = reportLocks(ctx, os.Stdout, opts, args[1])
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// syncAll prints a commit and a directory for each source that it could sync.
// Other processes may work on the same data directory meanwhile.
func syncAll(ctx context.Context, out io.Writer, opts gitguard.Options, parallel int, data string, sources []string) error {
	lines, errs := make([]string, len(sources)), make([]error, len(sources))
	slots := make(chan struct{}, parallel)
	var group sync.WaitGroup
	for i, source := range sources {
		group.Go(func() {
			slots <- struct{}{}
			defer func() { <-slots }()
			// A hash keeps a URL's credentials out of paths, and so out of logs.
			dir := filepath.Join(data, fmt.Sprintf("%.8x", sha256.Sum256([]byte(source))))
			commit, err := syncOne(ctx, opts, dir, source)
			if err != nil {
				errs[i] = fmt.Errorf("source %d: %w", i+1, err)
				return
			}
			lines[i] = commit + " " + dir + "\n"
		})
	}
	group.Wait()
	fmt.Fprint(out, strings.Join(lines, ""))
	return errors.Join(errs...)
}

func syncOne(ctx context.Context, opts gitguard.Options, dir, source string) (commit string, err error) {
	repo, err := gitguard.Open(dir, opts)
	if err != nil {
		return "", err
	}
	url, rev, _ := strings.Cut(source, "#")
	// Force, because nobody edits these directories: they are the server's.
	return repo.Sync(ctx, gitguard.Source{URL: url, Rev: rev, Depth: 1, Submodules: true, Force: true})
}

// reportLocks is a dry run: Clean would remove exactly the stale ones.
func reportLocks(ctx context.Context, out io.Writer, opts gitguard.Options, dir string) error {
	if _, err := os.Stat(dir); err != nil {
		return err
	}
	repo, err := gitguard.Open(dir, opts)
	if err != nil {
		return err
	}
	locks, err := repo.Scan(ctx)
	if err != nil {
		return err
	}
	if len(locks) == 0 {
		fmt.Fprintln(out, "no locks")
	}
	for _, lock := range locks {
		fmt.Fprintf(out, "%-7v %s\n        %s\n", lock.Verdict, lock.Path, lock.Reason)
	}
	return nil
}

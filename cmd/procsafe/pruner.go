package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/procsafe/procsafe/cachedir"
	"github.com/procsafe/procsafe/lockfile"
	"github.com/procsafe/procsafe/tfrun"
)

const (
	// prunerName is the argv[0] that makes this program a pruner.
	prunerName = "procsafe-pruner"

	// pruneInterval is how long the room of a deleted workspace may go unnoticed. A download is noticed at once.
	pruneInterval = 10 * time.Minute

	// prunerLifetime ends one that waits for a lock in vain.
	prunerLifetime = time.Hour
)

// A pruning keeps the cache near PROCSAFE_MAX_SIZE. The work is done by a process of its own, the
// pruner, for which no command waits. The zero value does nothing.
type pruning struct {
	dir   string
	limit int64

	stderr screen
}

func pruningFromEnvironment() (p pruning, err error) {
	if p.limit, err = maxSize(); p.limit > 0 {
		p.dir, err = runnerDir()
	}
	return p, err
}

// schedulePruning says what is wrong with the setting, and goes on without it.
func schedulePruning(runner *tfrun.Runner, stderr screen) pruning {
	if runner.Cache() == nil {
		return pruning{}
	}
	p, err := pruningFromEnvironment()
	if err != nil {
		stderr.line(unprunedNotice, err.Error())
		return pruning{}
	}
	p.stderr = stderr
	return p
}

const unprunedNotice = "procsafe: the cache is not pruned: "

// stampPath names a file that has text while a prune is unfinished, and is empty and dated once it has
// ended. So one stat tells all. Each limit has its own, so that a new one takes effect at once.
func (p pruning) stampPath() string { return filepath.Join(p.dir, fmt.Sprint("pruned-to-", p.limit)) }

func (p pruning) lockPath() string { return filepath.Join(p.dir, "pruner.lock") }

// stamp makes a new file, since the old one may be another user's. If it fails, the next command prunes again.
func (p pruning) stamp(text string) {
	_ = os.Remove(p.stampPath())
	if file, err := os.OpenFile(p.stampPath(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666); err == nil {
		_, _ = file.WriteString(text)
		_ = file.Close()
	}
}

// beforeCommand replaces a pruner that was killed. Where all that a command leaves is killed with it,
// as in a container or a cgroup of its own, a pruner can only get its work done beside one.
func (p pruning) beforeCommand() {
	if p.limit == 0 {
		return
	}
	if stamp, err := os.Lstat(p.stampPath()); err == nil && stamp.Size() > 0 {
		p.start()
	}
}

// afterCommand starts a pruner if the command has added to the cache, or the last prune was long ago.
func (p pruning) afterCommand(init cachedir.Report) {
	if p.limit == 0 {
		return
	}
	hasGrown := len(init.Downloaded)+len(init.DownloadedModules) > 0
	if stamp, err := os.Lstat(p.stampPath()); hasGrown || err != nil || time.Since(stamp.ModTime()).Abs() > pruneInterval {
		p.stamp("unfinished\n")
		p.start()
	}
}

// start gives the pruner nothing of this run. A descriptor could be a lock, or a pipe that the caller
// reads to its end. By the variables and the directory, runners find the processes of a run.
func (p pruning) start() {
	if running, _ := lockfile.Inspect(p.lockPath()); running.Held { // the pruner makes sure
		return
	}
	self, err := os.Executable()
	cmd := &exec.Cmd{
		Path:        self,
		Args:        []string{prunerName},
		Env:         []string{dirVariable + "=" + p.dir, fmt.Sprint(maxSizeVariable, "=", p.limit)},
		Dir:         string(os.PathSeparator),
		ExtraFiles:  make([]*os.File, len(inheritedFiles())), // nil closes each
		SysProcAttr: detached(),
	}
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		p.stderr.line(unprunedNotice, err.Error())
		return
	}
	go func() { _ = cmd.Wait() }() // it may end before the command
}

// runPruner is the pruner's main. It opens the cache alone, and never the journal.
func runPruner() int {
	p, err := pruningFromEnvironment()
	if err != nil || p.limit == 0 {
		return exitUsage
	}
	cache, err := cachedir.Open(filepath.Join(p.dir, "cache"), cachedir.Options{MustExist: true})
	if err != nil {
		return exitRefused
	}
	ctx, cancel := context.WithTimeout(context.Background(), prunerLifetime)
	defer cancel()
	// Any other error is no reason to stop: a full volume has no room for the lock, and needs the prune most.
	lock, err := lockfile.Acquire(ctx, p.lockPath(), lockfile.Options{NoWait: true, Purpose: "pruning the cache"})
	if errors.Is(err, lockfile.ErrLocked) {
		return exitOK
	} else if err == nil {
		defer func() { _ = lock.Release() }() // the exit does that too
	}
	defer p.stamp("") // also after an error, which "procsafe prune" shows: every command would meet it again
	if _, err := cache.Prune(ctx, cachedir.PruneOptions{MaxBytes: p.limit}); err != nil {
		return exitRefused
	}
	return exitOK
}

package store

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"strings"

	"github.com/procsafe/procsafe/cachedir/internal/tree"
)

// trashOwner begins the name of a work directory that anyone may delete.
const trashOwner Key = "trash"

func (s *Store) newWorkPath(owner Key) (string, error) {
	return s.path(workDir, string(owner)+"."+rand.Text()[:8]), os.MkdirAll(s.path(workDir), 0o777)
}

// NewWork makes a private directory that lives for as long as the caller holds
// the lock of owner. It first deletes those of the lock's earlier holders.
func (s *Store) NewWork(ctx context.Context, owner Key) (string, error) {
	_, _ = s.sweep(ctx, owner, false) // Prune reports what cannot be deleted
	dir, err := s.newWorkPath(owner)
	if err != nil {
		return "", err
	}
	return dir, os.Mkdir(dir, 0o777)
}

// IsInWork reports whether path lies in a work directory.
func IsInWork(path string) bool {
	_, found := below(path, workDir)
	return found
}

// discard takes dir out of sight in one step, and returns where it is now.
func (s *Store) discard(dir string) (string, error) {
	trash, err := s.newWorkPath(trashOwner)
	if err == nil {
		err = os.Rename(dir, trash)
	}
	return trash, err
}

// sweep deletes the work directories whose owners are dead. held is a lock
// that the caller has just taken.
func (s *Store) sweep(ctx context.Context, held Key, dryRun bool) (report PruneReport, err error) {
	for _, name := range tree.Names(s.path(workDir)) {
		prefix, _, _ := strings.Cut(name, ".")
		owner, dir := Key(prefix), s.path(workDir, name)
		// Names are never reused, so what was ownerless once stays so.
		if owner != trashOwner && owner != held && !s.ifIdle(ctx, owner, func() {}) {
			continue
		}
		if tree.Modified(dir).IsZero() {
			continue // its owner has just finished
		}
		size := tree.Size(dir)
		if !dryRun {
			if removeErr := tree.Remove(dir); removeErr != nil {
				err = errors.Join(err, removeErr)
				continue
			}
		}
		if owner == trashOwner {
			continue // counted by whoever discarded it
		}
		report.add(workDir+"/"+name, size)
		if !dryRun {
			s.log.InfoContext(ctx, "removed what a dead run left", "path", dir, "bytes", size)
		}
	}
	return report, err
}

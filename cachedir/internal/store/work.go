package store

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/procsafe/procsafe/cachedir/internal/tree"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/lockfile"
)

// trashOwner begins the name of a work directory that anyone may delete.
const trashOwner Key = "trash"

func (s *Store) newWorkPath(owner Key) (string, error) {
	return s.path(workDir, string(owner)+"."+rand.Text()[:8]), disk.MkdirAll(s.path(workDir), dirMode)
}

// NewWork makes a private directory that lives for as long as the caller holds
// the lock of owner. It first deletes those of the lock's earlier holders.
func (s *Store) NewWork(ctx context.Context, owner Key) (string, error) {
	_, _ = s.sweep(ctx, owner, false) // Prune reports what cannot be deleted
	dir, err := s.newWorkPath(owner)
	if err != nil {
		return "", err
	}
	return dir, disk.Mkdir(dir, dirMode)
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
		if owner != trashOwner && owner != held {
			idle, lockErr := s.ifIdle(ctx, owner, func(*lockfile.Lock) error { return nil })
			if err = errors.Join(err, lockErr); !idle {
				continue
			}
		}
		if tree.Modified(dir).IsZero() {
			continue // its owner has just finished
		}
		if owner != trashOwner && disk.MayBeUsedElsewhere(dir) {
			continue
		}
		size := disk.Size(dir)
		if !dryRun {
			if removeErr := disk.RemoveTree(dir); removeErr != nil {
				// A killed tool's files have its user's umask, and wait for that user.
				if !errors.Is(removeErr, fs.ErrPermission) || !disk.IsShared(s.root) {
					err = errors.Join(err, removeErr)
				}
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

// publish makes dir appear in one step, with the files, which are on the disk
// already, and the records. It fails if dir exists or a lock of ctx is lost, and
// returns once dir would survive a power cut.
func (s *Store) publish(ctx context.Context, files, dir string, records map[string][]byte) error {
	wrapper := disk.TempPath(filepath.Dir(files))
	if err := errors.Join(disk.Mkdir(wrapper, dirMode), disk.MkdirAll(filepath.Dir(dir), dirMode)); err != nil {
		return err
	}
	for name, record := range records {
		if err := disk.ReplaceUnflushed(filepath.Join(wrapper, name), record, fileMode); err != nil {
			return err
		}
	}
	wrapped := filepath.Join(wrapper, filesDir)
	if err := os.Rename(files, wrapped); err != nil {
		return err
	}
	// Whoever got a lock that this host lost has swept some of the files.
	err := errors.Join(disk.FlushDir(wrapper), lockfile.Check(ctx))
	if err == nil {
		err = os.Rename(wrapper, dir)
	}
	if err != nil {
		return errors.Join(err, os.Rename(wrapped, files))
	}
	parents := []string{s.root}
	for parent := filepath.Dir(dir); len(parent) > len(s.root); parent = filepath.Dir(parent) {
		parents = append(parents, parent)
	}
	return disk.Flush(context.WithoutCancel(ctx), parents)
}

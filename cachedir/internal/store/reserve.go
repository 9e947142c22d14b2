package store

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/procsafe/procsafe/cachedir/internal/tree"
	"github.com/procsafe/procsafe/internal/disk"
)

// reserveFiles covers the lock files and the directory that Prune needs before it
// has freed anything.
const reserveFiles = 8

// keepReserve sets aside a few inodes and blocks, as far as there is room.
func (s *Store) keepReserve() {
	dir := s.path(reserveDir)
	if len(tree.Names(dir)) >= reserveFiles || disk.MkdirAll(dir, dirMode) != nil {
		return
	}
	for i := range reserveFiles {
		if disk.ReplaceUnflushed(filepath.Join(dir, strconv.Itoa(i)), []byte("kept for pruning a full volume\n"), fileMode) != nil {
			return
		}
	}
}

// makeRoom deletes what can go without a lock file of its own being made.
func (s *Store) makeRoom(ctx context.Context) {
	_ = os.RemoveAll(s.path(reserveDir)) // Prune reports if it is not enough
	s.dropIdleLocks(ctx, time.Now().Add(lockLifetime))
}

func isFull(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }

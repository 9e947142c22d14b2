package store

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/procsafe/procsafe/cachedir/internal/tree"
	"github.com/procsafe/procsafe/internal/groupdir"
)

// A write to a provider in one workspace, as by a plain init that is killed while it
// unpacks, damages the file in all that have a hard link to it. Nobody knows where
// they are, so the store keeps its own link, and mends them through it.

func (s *Store) damagedPath(pkg Package) string { return s.path(damagedDir, digest(pkg.ID())) }

// keepForMending needs the package's lock. If it fails, each workspace needs an init.
func (s *Store) keepForMending(pkg Package) {
	if tree.IsLinked(s.Files(pkg)) && groupdir.MkdirAll(s.path(damagedDir), dirMode) == nil {
		_ = os.Rename(s.Files(pkg), s.damagedPath(pkg))
	}
}

// mend overwrites the damaged files of a package with those in whole. It is the one
// write in place, to files that the tools refuse to run.
func (s *Store) mend(ctx context.Context, pkg Package, whole string) {
	damaged := s.damagedPath(pkg)
	names, _ := tree.Files(damaged) // there is seldom any
	for _, name := range names {
		source, target := filepath.Join(whole, name), filepath.Join(damaged, name)
		want, sourceErr := fingerprintOf(source)
		found, targetErr := fingerprintOf(target)
		if sourceErr != nil || targetErr != nil || found == want {
			continue
		}
		if err := tree.Overwrite(source, target); err != nil {
			s.log.WarnContext(ctx, "other workspaces need an init for a damaged provider", "provider", pkg.String(), "error", err)
		}
	}
	_ = tree.Remove(damaged) // or else Prune does
}

type fingerprint struct {
	sum        [sha256.Size]byte
	executable bool
}

func fingerprintOf(path string) (fingerprint, error) {
	info, err := os.Lstat(path)
	if err != nil || !info.Mode().IsRegular() {
		return fingerprint{}, errors.Join(err, os.ErrInvalid)
	}
	file, err := os.Open(path)
	if err != nil {
		return fingerprint{}, err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return fingerprint{[sha256.Size]byte(hash.Sum(nil)), info.Mode()&0o100 != 0}, err
}

package store

import (
	"context"
	"encoding/hex"
	"errors"
	"io/fs"
	"path"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/procsafe/procsafe/cachedir/internal/providerlock"
	"github.com/procsafe/procsafe/cachedir/internal/tree"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/lockfile"
)

const (
	// Platform is the one that packages are offered for.
	Platform = runtime.GOOS + "_" + runtime.GOARCH

	// SlotDepth is the number of elements in [Slot.Path].
	SlotDepth = 5

	filesDir  = "files"
	stampFile = "stamp.json"
)

// A Slot is the place of one release in a plugin cache or a workspace.
type Slot struct{ Address, Version, Platform string }

// ParseSlot is the reverse of [Slot.Path].
func ParseSlot(text string) (Slot, bool) {
	parts := strings.Split(text, "/")
	if len(parts) != SlotDepth {
		return Slot{}, false
	}
	return Slot{path.Join(parts[:3]...), parts[3], parts[4]}, true
}

// Path returns host/namespace/type/version/platform.
func (s Slot) Path() string { return path.Join(s.Address, s.Version, s.Platform) }

// In returns the slot's path in dir.
func (s Slot) In(dir string) string { return filepath.Join(dir, s.Path()) }

// String returns "address version".
func (s Slot) String() string { return s.Address + " " + s.Version }

// A Package is the content of a slot.
type Package struct {
	Slot
	Digest providerlock.Digest
}

// ID returns the package's path below packages/.
func (p Package) ID() string { return p.Path() + "/" + hex.EncodeToString(p.Digest[:]) }

func parsePackage(id string) (Package, bool) {
	slot, isSlot := ParseSlot(path.Dir(id))
	sum, err := hex.DecodeString(path.Base(id))
	if !isSlot || !fs.ValidPath(id) || err != nil || len(sum) != len(providerlock.Digest{}) {
		return Package{}, false
	}
	return Package{slot, providerlock.Digest(sum)}, true
}

// PackageAt returns the package whose files are at path.
func PackageAt(path string) (Package, bool) {
	rest, _ := below(path, packagesDir)
	return parsePackage(strings.TrimSuffix(rest, "/"+filesDir))
}

func (s *Store) dirOf(pkg Package) string { return s.path(packagesDir, pkg.ID()) }

// Files returns the directory of the package's files.
func (s *Store) Files(pkg Package) string { return filepath.Join(s.dirOf(pkg), filesDir) }

// Addresses lists the providers that have a stored package.
func (s *Store) Addresses() []string {
	addresses, _ := tree.Leaves(s.path(packagesDir), 3) // what is missed is downloaded
	return addresses
}

// Versions lists the stored versions of a provider.
func (s *Store) Versions(address string) []string { return tree.Names(s.path(packagesDir, address)) }

// Packages lists what is stored for a slot: one package, unless a release
// was published twice.
func (s *Store) Packages(slot Slot) (packages []Package) {
	for _, name := range tree.Names(slot.In(s.path(packagesDir))) {
		if pkg, ok := parsePackage(slot.Path() + "/" + name); ok {
			packages = append(packages, pkg)
		}
	}
	return packages
}

// Has reports whether the package is stored, whole or not.
func (s *Store) Has(pkg Package) bool { return !tree.Modified(s.dirOf(pkg)).IsZero() }

// Use notes that the package was used now.
func (s *Store) Use(pkg Package) { touch(s.dirOf(pkg)) }

// withPackage serialises the changes to one package's directory.
func (s *Store) withPackage(ctx context.Context, pkg Package, fn func(context.Context) error) error {
	return s.Do(ctx, NewKey("package", pkg.ID()), lockfile.Options{Purpose: "checking " + pkg.String()}, fn)
}

// Sound reports whether the package is stored and whole. It reads the content
// only if a file was touched, and sets a damaged package aside.
func (s *Store) Sound(ctx context.Context, pkg Package) bool {
	if s.untouched(pkg) {
		return true
	}
	sound := false
	err := s.withPackage(ctx, pkg, func(ctx context.Context) (err error) {
		if sound = s.untouched(pkg); !sound {
			sound, err = s.verify(ctx, pkg)
		}
		return err
	})
	return sound && err == nil
}

// Damaged reads the package whatever its stamp says, and sets it aside if it
// is damaged. It also reports one that is gone.
func (s *Store) Damaged(ctx context.Context, pkg Package) bool {
	sound := false
	err := s.withPackage(ctx, pkg, func(ctx context.Context) (err error) {
		sound, err = s.verify(ctx, pkg)
		return err
	})
	return !sound && err == nil
}

func (s *Store) untouched(pkg Package) bool {
	recorded, found := readRecord[tree.Stamp](filepath.Join(s.dirOf(pkg), stampFile))
	current, err := tree.SharedStampOf(s.Files(pkg))
	return found && err == nil && current == recorded
}

// verify needs the package's lock. An error means that it could not tell.
func (s *Store) verify(ctx context.Context, pkg Package) (sound bool, err error) {
	dir := s.dirOf(pkg)
	if !s.Has(pkg) {
		return false, nil
	}
	recorded, _ := readRecord[tree.Stamp](filepath.Join(dir, stampFile))
	stamp, err := tree.SharedStampOf(s.Files(pkg))
	var found providerlock.Digest
	if err == nil {
		found, err = providerlock.HashDir(ctx, s.Files(pkg))
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, providerlock.ErrNotAPackage) {
		return false, err
	}
	if found == pkg.Digest && stamp.Executables >= recorded.Executables {
		if stamp != recorded {
			_ = writeRecord(filepath.Join(dir, stampFile), stamp) // or else it is read again next time
		}
		return true, nil
	}
	if err := lockfile.Check(ctx); err != nil {
		return false, err
	}
	trash, err := s.discard(dir)
	if err != nil {
		return false, err
	}
	s.log.WarnContext(ctx, "set aside a damaged provider", "provider", pkg.String())
	_ = disk.RemoveTree(trash) // a later sweep tries again
	return false, nil
}

// Publish moves files, which are on the disk already and have the package's
// digest, from a work directory into the store. If it fails, they stay where
// they were. Call it in [Store.WithoutPrune].
func (s *Store) Publish(ctx context.Context, pkg Package, files string) error {
	return s.withPackage(ctx, pkg, func(ctx context.Context) error {
		// The tool may have fetched it because it rejects the stored copy.
		if sound, err := s.verify(ctx, pkg); sound || err != nil {
			return err
		}
		stamp, err := tree.SharedStampOf(files)
		if err != nil {
			return err
		}
		return s.publish(ctx, files, s.dirOf(pkg), map[string][]byte{stampFile: encode(stamp)})
	})
}

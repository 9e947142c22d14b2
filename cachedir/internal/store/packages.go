package store

import (
	"context"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/shelf"
	"github.com/procsafe/procsafe/lockfile"
)

const (
	// Platform is the one that packages are offered for.
	Platform = runtime.GOOS + "_" + runtime.GOARCH

	// releaseDepth is the number of elements in [Release.Path].
	releaseDepth = 5

	filesDir  = "files"
	stampFile = "stamp.json"
)

// A Release is one version of a provider for one platform. It names a directory of a plugin cache or a workspace.
type Release struct{ Address, Version, Platform string }

// parseRelease is the reverse of [Release.Path].
func parseRelease(text string) (Release, bool) {
	parts := strings.Split(text, "/")
	if len(parts) != releaseDepth {
		return Release{}, false
	}
	return Release{path.Join(parts[:3]...), parts[3], parts[4]}, true
}

// Path returns host/namespace/type/version/platform.
func (s Release) Path() string { return path.Join(s.Address, s.Version, s.Platform) }

// In returns the release's path in dir.
func (s Release) In(dir string) string { return filepath.Join(dir, s.Path()) }

// String returns "address version".
func (s Release) String() string { return s.Address + " " + s.Version }

// A Package is a release with one content. A registry can publish the same release twice, with other bytes.
type Package struct {
	Release
	Digest Digest
}

// ID returns the package's path below packages/.
func (p Package) ID() string { return p.Path() + "/" + hex.EncodeToString(p.Digest[:]) }

func parsePackage(id string) (Package, bool) {
	release, isRelease := parseRelease(path.Dir(id))
	sum, err := hex.DecodeString(path.Base(id))
	if !isRelease || !fs.ValidPath(id) || err != nil || len(sum) != len(Digest{}) {
		return Package{}, false
	}
	return Package{release, Digest(sum)}, true
}

// PackageAt returns the package whose files are at path.
func PackageAt(path string) (Package, bool) {
	rest, _ := below(path, packagesDir)
	return parsePackage(strings.TrimSuffix(rest, "/"+filesDir))
}

// pruneKey is held shared while links to stored packages are made, and
// exclusively while Prune looks for links and acts on what it saw.
const pruneKey shelf.Key = "prune"

// Packages are the stored providers. Each is named by its hash, and never rewritten.
type Packages struct {
	shelf shelf.Shelf
	dir   string
}

func (s Packages) dirOf(pkg Package) string { return filepath.Join(s.dir, pkg.ID()) }

// WithoutPrune runs fn, which must not take long, while no package can be pruned.
func (s Packages) WithoutPrune(ctx context.Context, fn func(context.Context) error) error {
	return s.shelf.Do(ctx, pruneKey, lockfile.Options{Shared: true, Purpose: "linking providers"}, fn)
}

// Files returns the directory of the package's files.
func (s Packages) Files(pkg Package) string { return filepath.Join(s.dirOf(pkg), filesDir) }

// Addresses lists the providers that have a stored package.
func (s Packages) Addresses() []string {
	addresses, _ := leavesOf(s.dir, 3) // what is missed is downloaded
	return addresses
}

// Versions lists the stored versions of a provider.
func (s Packages) Versions(address string) []string { return disk.Names(filepath.Join(s.dir, address)) }

// Of lists what is stored for a release: one package, unless it
// was published twice.
func (s Packages) Of(release Release) (packages []Package) {
	for _, name := range disk.Names(release.In(s.dir)) {
		if pkg, ok := parsePackage(release.Path() + "/" + name); ok {
			packages = append(packages, pkg)
		}
	}
	return packages
}

// Has reports whether the package is stored, whole or not.
func (s Packages) Has(pkg Package) bool { return !disk.Modified(s.dirOf(pkg)).IsZero() }

// Use notes that the package was used now.
func (s Packages) Use(pkg Package) { shelf.Use(s.dirOf(pkg)) }

// lock names what serialises the changes to the package's directory.
func (p Package) lock() (shelf.Key, lockfile.Options) {
	return shelf.NewKey("package", p.ID()), lockfile.Options{Purpose: "checking " + p.String()}
}

func (s Packages) withPackage(ctx context.Context, pkg Package, fn func(context.Context) error) error {
	key, opts := pkg.lock()
	return s.shelf.Do(ctx, key, opts, fn)
}

// Sound reports whether the package is stored and whole. It reads the content
// only if a file was touched, and sets a damaged package aside.
func (s Packages) Sound(ctx context.Context, pkg Package) bool {
	if s.untouched(pkg) {
		return true
	}
	sound, err := s.check(ctx, pkg, true)
	return sound && err == nil
}

// DigestOf returns the digest of a release that is installed in dir. It reads the files only if they are not a stored package's.
func (s Packages) DigestOf(ctx context.Context, release Release, dir string) (Digest, error) {
	for _, pkg := range s.Of(release) {
		if IsPlaced(s.Files(pkg), dir) && s.untouched(pkg) {
			return pkg.Digest, nil
		}
	}
	return HashDir(ctx, dir)
}

// Damaged reads the package whatever its stamp says, and sets it aside if it
// is damaged. It also reports one that is gone.
func (s Packages) Damaged(ctx context.Context, pkg Package) bool {
	sound, err := s.check(ctx, pkg, false)
	return !sound && err == nil
}

// check is verify under the package's lock, whose last holder may have left a new stamp.
func (s Packages) check(ctx context.Context, pkg Package, trustStamp bool) (sound bool, err error) {
	err = s.withPackage(ctx, pkg, func(ctx context.Context) (err error) {
		if sound = trustStamp && s.untouched(pkg); !sound {
			sound, err = s.verify(ctx, pkg)
		}
		return err
	})
	return sound, err
}

func (s Packages) untouched(pkg Package) bool {
	recorded, found := readHint[Stamp](filepath.Join(s.dirOf(pkg), stampFile))
	current, err := sharedStampOf(s.Files(pkg))
	return found && err == nil && current == recorded
}

// verify needs the package's lock. An error means that it could not tell.
func (s Packages) verify(ctx context.Context, pkg Package) (sound bool, err error) {
	dir := s.dirOf(pkg)
	if !s.Has(pkg) {
		return false, nil
	}
	recorded, _ := readHint[Stamp](filepath.Join(dir, stampFile))
	stamp, err := sharedStampOf(s.Files(pkg))
	var found Digest
	if err == nil {
		found, err = HashDir(ctx, s.Files(pkg))
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, ErrNotAPackage) {
		return false, err
	}
	if found == pkg.Digest && stamp.Executables >= recorded.Executables {
		if stamp != recorded {
			_ = disk.WriteHint(filepath.Join(dir, stampFile), stamp) // or else it is read again next time
		}
		return true, nil
	}
	if err := lockfile.Check(ctx); err != nil {
		return false, err
	}
	trash, err := s.shelf.Discard(dir)
	if err != nil {
		return false, err
	}
	s.shelf.Log.WarnContext(ctx, "set aside a damaged provider", "provider", pkg.String())
	_ = disk.RemoveTree(trash) // a later sweep tries again
	return false, nil
}

// Publish moves files, which are on the disk already and have the package's
// digest, from a stage into the store. If it fails, or the store has them, they stay where
// they were. Call it in [Packages.WithoutPrune].
func (s Packages) Publish(ctx context.Context, pkg Package, files string) error {
	key, opts := pkg.lock()
	// The stamp is not enough: the tool may have fetched it because it rejects the stored copy.
	isWhole := func(ctx context.Context) (bool, error) { return s.verify(ctx, pkg) }
	return s.shelf.FillOnce(ctx, key, opts, isWhole, func(ctx context.Context, work string) error {
		stamp, err := sharedStampOf(files)
		if err == nil {
			err = disk.WriteHint(filepath.Join(work, stampFile), stamp)
		}
		if err == nil {
			err = os.Rename(files, filepath.Join(work, filesDir))
		}
		if err != nil {
			return err
		}
		if err := s.shelf.Publish(work, s.dirOf(pkg), func() error { return lockfile.Check(ctx) }); err != nil {
			return errors.Join(err, os.Rename(filepath.Join(work, filesDir), files))
		}
		return nil
	})
}

// items counts a package as in use if a workspace has hard links to it: removing it would free nothing.
func (s Packages) items() (items []shelf.Item, err error) {
	ids, err := leavesOf(s.dir, releaseDepth+1)
	for _, id := range ids {
		if pkg, ok := parsePackage(id); ok {
			items = append(items, shelf.Item{
				Shelf: s.shelf, Dir: s.dirOf(pkg), Kind: KindProvider, Name: pkg.String(), InUse: IsLinked(s.Files(pkg)),
			})
		}
	}
	return items, err
}

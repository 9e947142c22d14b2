// Package workspace is the user's side of an init: the configuration (config.go), .terraform.lock.hcl
// (lockfile.go), what the tool installs in .terraform, the settings that say where providers come
// from (cliconfig.go), and whether any of that has changed since the last init (repeat.go).
package workspace

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/procsafe/procsafe/cachedir/internal/store"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/tf"
)

// A Workspace is a root module as it was just before an init.
type Workspace struct {
	// Providers is the directory of the installed providers.
	Providers string

	// Lock is the lock file before the init. Unless LockKnown, it could not be
	// understood, or the tool may read another.
	Lock      LockFile
	LockKnown bool

	dataDir  string
	lockPath string
	lockInfo fs.FileInfo // nil if there was no lock file

	pluginPath    string // where the tool notes its -plugin-dir
	pluginPathSet time.Time
}

// Open reads the workspace, and clears what a killed init has left there.
func Open(inv tf.Invocation) *Workspace {
	w := &Workspace{
		dataDir:    inv.DataDir,
		lockPath:   filepath.Join(inv.Dir, LockName),
		pluginPath: filepath.Join(inv.DataDir, "plugin_path"),
	}
	w.locate()
	w.dropStagedPluginDir()
	var err error
	w.lockInfo, err = os.Lstat(w.lockPath)
	w.Lock, w.LockKnown, _ = w.readLock()
	unreadable := err != nil && !errors.Is(err, fs.ErrNotExist)
	if unreadable || mayChangeDuringInit(w.lockPath, filepath.Join(inv.DataDir, "modules")) {
		w.LockKnown = false
	}
	w.pluginPathSet = disk.Modified(w.pluginPath)
	for _, name := range disk.Names(inv.Dir) {
		if disk.IsTemp(name) {
			_ = os.Remove(filepath.Join(inv.Dir, name)) // it is only litter
		}
	}
	w.dropBrokenLinks()
	return w
}

// locate sets Providers. Terraform 0.13 installs in a directory of another name.
func (w *Workspace) locate() {
	w.Providers = filepath.Join(w.dataDir, "providers")
	legacy := filepath.Join(w.dataDir, "plugins")
	links, _ := store.Links(legacy) // see Links
	justInstalled := slices.ContainsFunc(slices.Collect(maps.Values(links)), store.IsInWork)
	if justInstalled || len(links) > 0 && len(w.Links()) == 0 {
		w.Providers = legacy
	}
}

// dropStagedPluginDir removes the tool's note of a -plugin-dir in a stage, which
// would keep later commands from looking anywhere else.
func (w *Workspace) dropStagedPluginDir() {
	var dirs []string
	text, _ := disk.ReadLimited(w.pluginPath, maxLockSize) // the tool reports it
	if json.Unmarshal(text, &dirs) == nil && slices.ContainsFunc(dirs, store.IsInWork) {
		_ = os.Remove(w.pluginPath) // the next init tries again
	}
}

// Flush checks that no provider's link leads into a stage or nowhere, and writes
// to the disk all that an init leaves, but for modules.
func (w *Workspace) Flush(ctx context.Context, lock LockFile) error {
	links, err := store.Links(w.Providers)
	if err != nil {
		return err
	}
	for release, target := range links {
		_, err := os.Stat(release.In(w.Providers))
		// The plain tool too leaves a dangling link to a version that is no longer used.
		isLeftover := target != "" && errors.Is(err, fs.ErrNotExist) && lock.Entries[release.Address].Version != release.Version
		if store.IsInWork(target) || err != nil && !isLeftover {
			return errors.Join(fmt.Errorf("provider %s is not installed whole: run init again", release), err)
		}
	}
	// Flushed together, they share one commit of the file system's journal.
	paths := slices.Compact([]string{w.lockPath, filepath.Dir(w.lockPath), filepath.Dir(w.dataDir)})
	err = filepath.WalkDir(disk.RealPath(w.dataDir), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && entry.Name() == "modules" && filepath.Dir(path) == disk.RealPath(w.dataDir) {
			return fs.SkipDir
		}
		if paths = append(paths, path); errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	return errors.Join(err, disk.Flush(ctx, paths))
}

// mayChangeDuringInit reports a link that could lead through modules, which the
// tool installs before it reads the lock file. The tool would then overwrite the
// stored packages that it rejects, and a module's hashes would pass for the registry's.
func mayChangeDuringInit(lockPath, modules string) bool {
	target, err := os.Readlink(lockPath)
	if err != nil {
		return false
	}
	direct := filepath.Clean(target)
	detour := direct != strings.TrimPrefix(target, "./")
	if !filepath.IsAbs(direct) {
		direct = filepath.Join(disk.RealPath(filepath.Dir(lockPath)), direct)
	}
	found, err := filepath.EvalSymlinks(lockPath)
	return detour || err != nil || found != direct || disk.Within(disk.RealPath(modules), found)
}

// UsedPluginDir reports whether the init had -plugin-dir. It also
// notices the option where a wrapper has added it.
func (w *Workspace) UsedPluginDir() bool {
	set := disk.Modified(w.pluginPath)
	return !set.IsZero() && !set.Equal(w.pluginPathSet)
}

// Reread returns the lock file and the [Workspace.Links] that the tool has left. With an error,
// they are not all there is.
func (w *Workspace) Reread() (LockFile, map[store.Release]string, error) {
	w.locate()
	lock, _, lockErr := w.readLock()
	links, err := store.Links(w.Providers)
	return lock, links, errors.Join(lockErr, err)
}

// readLock returns an empty lock file for one that is missing or not understood.
func (w *Workspace) readLock() (lock LockFile, understood bool, err error) {
	text, err := disk.ReadLimited(w.lockPath, maxLockSize)
	switch {
	case errors.Is(err, disk.ErrTooLarge), errors.Is(err, disk.ErrNotRegular):
		return LockFile{}, false, nil
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return LockFile{}, false, err
	}
	lock, err = ParseLock(string(text))
	return lock, err == nil, nil
}

// Tidy takes out what was there only for the tool. given is the text that the lock file was given, or "".
func (w *Workspace) Tidy(given string) {
	w.dropBrokenLinks()
	w.dropStagedPluginDir()
	if lock, _, _ := w.readLock(); given != "" && lock.Text == given {
		_ = w.RestoreLock() // it is valid either way, and the next init mends it
	}
}

// LockRestorable reports whether RestoreLock can undo a change. The tools replace
// a symbolic link with a file.
func (w *Workspace) LockRestorable() bool {
	return w.LockKnown && (w.lockInfo == nil || w.lockInfo.Mode().IsRegular())
}

// WriteLock replaces the lock file, and keeps its mode.
func (w *Workspace) WriteLock(text string) error {
	info, err := os.Stat(w.lockPath)
	if err != nil {
		return err
	}
	if err := disk.Replace(w.lockPath, []byte(text), info.Mode().Perm()); err != nil {
		return err
	}
	return os.Chmod(w.lockPath, info.Mode().Perm()) // whatever the umask
}

// RestoreLock puts back the lock file that Open found.
func (w *Workspace) RestoreLock() error {
	if w.lockInfo == nil {
		return os.Remove(w.lockPath)
	}
	return w.WriteLock(w.Lock.Text)
}

// Links returns the target of each installed provider that it can read, or "" for a directory.
func (w *Workspace) Links() map[store.Release]string {
	links, _ := store.Links(w.Providers)
	return links
}

// Has reports whether the release is installed.
func (w *Workspace) Has(release store.Release) bool {
	_, err := os.Stat(release.In(w.Providers))
	return err == nil
}

// HasCopy reports whether the release is a directory rather than a symbolic link.
func (w *Workspace) HasCopy(release store.Release) bool {
	info, err := os.Lstat(release.In(w.Providers))
	return err == nil && info.IsDir()
}

// dropBrokenLinks removes the links into any stage, and those to packages that
// are gone. One dangling link hides every installed provider from the tool.
func (w *Workspace) dropBrokenLinks() {
	for release, target := range w.Links() {
		_, stored := store.PackageAt(target)
		if store.IsInWork(target) || stored && !w.Has(release) || disk.IsTemp(release.Platform) {
			_ = os.RemoveAll(release.In(w.Providers)) // the tool replaces it, or says why it cannot
		}
	}
}

// Holds reports whether the release has the files of a stored package, which are at files.
func (w *Workspace) Holds(release store.Release, files string) bool {
	return store.IsPlaced(files, release.In(w.Providers))
}

// MendUnrunnable gives a provider in the workspace back its permission to run. The tool replaces one with any other
// damage, but its hashes leave out modes, so it would keep this one and succeed.
func (w *Workspace) MendUnrunnable(ctx context.Context, packages store.Packages, log *slog.Logger) {
	for release := range w.Lock.Releases() {
		dir := disk.RealPath(release.In(w.Providers))
		isOurs := disk.Within(disk.RealPath(w.dataDir), dir) && len(packages.Of(release)) > 0 // and not the user's own mirror
		if !isOurs || runtime.GOOS == "windows" {
			continue
		}
		files, _ := os.ReadDir(dir) // the tool installs what is missing
		for _, file := range files {
			info, err := file.Info()
			isProgram := err == nil && info.Mode().IsRegular() && strings.HasPrefix(file.Name(), "terraform-provider-")
			if isProgram && info.Mode()&0o111 == 0 {
				err = os.Chmod(filepath.Join(dir, file.Name()), info.Mode()|info.Mode()&0o444>>2)
				log.InfoContext(ctx, "made a provider executable again", "provider", release.String(), "error", err)
			}
		}
	}
}

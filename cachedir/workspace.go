package cachedir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/procsafe/procsafe/cachedir/internal/store"
	"github.com/procsafe/procsafe/cachedir/internal/tree"
	"github.com/procsafe/procsafe/internal/atomicfile"
	"github.com/procsafe/procsafe/internal/providerlock"
	"github.com/procsafe/procsafe/internal/tfcli"
)

// A workspace is the user's side of an init: the lock file and the installed
// providers.
type workspace struct {
	lockPath  string
	providers string
	// pluginPath is where the tool notes its -plugin-dir.
	pluginPath    string
	pluginPathSet time.Time

	// Of the lock file before the init:
	before   providerlock.File
	readable bool        // or missing; and the tool will read the same
	info     fs.FileInfo // nil if it is missing
	primed   string      // what it was replaced with, if anything
}

// openWorkspace also clears what a killed init has left there.
func openWorkspace(inv tfcli.Invocation) *workspace {
	w := &workspace{lockPath: filepath.Join(inv.Dir, providerlock.Name), providers: filepath.Join(inv.DataDir, "providers")}
	w.info, _ = os.Lstat(w.lockPath)
	w.before, w.readable = w.readLock()
	w.readable = w.readable && !mayChangeDuringInit(w.lockPath, filepath.Join(inv.DataDir, "modules"))
	w.pluginPath = filepath.Join(inv.DataDir, "plugin_path")
	w.pluginPathSet = tree.Modified(w.pluginPath)
	for _, name := range tree.Names(inv.Dir) {
		if atomicfile.IsTemp(name) {
			_ = os.Remove(filepath.Join(inv.Dir, name)) // it is only litter
		}
	}
	w.dropBrokenLinks()
	return w
}

// mayChangeDuringInit reports a link that could lead through modules, which the
// tool installs before it reads the lock file. The tool would then overwrite the
// seeds that it rejects, and a module's hashes would pass for the registry's.
func mayChangeDuringInit(lockPath, modules string) bool {
	target, err := os.Readlink(lockPath)
	if err != nil {
		return false
	}
	direct := filepath.Clean(target)
	detour := direct != strings.TrimPrefix(target, "./")
	if !filepath.IsAbs(direct) {
		direct = filepath.Join(realPath(filepath.Dir(lockPath)), direct)
	}
	found, err := filepath.EvalSymlinks(lockPath)
	return detour || err != nil || found != direct || strings.HasPrefix(found, realPath(modules)+string(filepath.Separator))
}

// realPath returns path itself if its links cannot be followed.
func realPath(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}

// usedPluginDir also notices the option where a wrapper has added it.
func (w *workspace) usedPluginDir() bool {
	set := tree.Modified(w.pluginPath)
	return !set.IsZero() && !set.Equal(w.pluginPathSet)
}

func (w *workspace) readLock() (providerlock.File, bool) {
	text, err := tree.ReadFile(w.lockPath, providerlock.MaxSize)
	if err != nil {
		return providerlock.File{}, errors.Is(err, fs.ErrNotExist)
	}
	file, err := providerlock.Parse(text)
	return file, err == nil
}

// restorable reports whether restoreLock can undo a change. The tools replace
// a symbolic link with a file.
func (w *workspace) restorable() bool {
	return w.readable && (w.info == nil || w.info.Mode().IsRegular())
}

func (w *workspace) writeLock(text string) error {
	info, err := os.Stat(w.lockPath)
	if err != nil {
		return err
	}
	if err := atomicfile.WriteNoSync(w.lockPath, []byte(text), info.Mode().Perm()); err != nil {
		return err
	}
	return os.Chmod(w.lockPath, info.Mode().Perm()) // whatever the umask
}

func (w *workspace) restoreLock() error {
	if w.info == nil {
		return os.Remove(w.lockPath)
	}
	return w.writeLock(w.before.Text)
}

func (w *workspace) links() map[store.Slot]string {
	links, _ := store.Links(w.providers) // what cannot be read here, the tool reports
	return links
}

// has reports whether something is installed in the slot.
func (w *workspace) has(slot store.Slot) bool {
	_, err := os.Stat(slot.In(w.providers))
	return err == nil
}

// hasOwn reports whether the slot holds a copy rather than a link.
func (w *workspace) hasOwn(slot store.Slot) bool {
	info, err := os.Lstat(slot.In(w.providers))
	return err == nil && info.IsDir()
}

// dropBrokenLinks removes the links into any stage, and those to packages that
// are gone. One dangling link hides every installed provider from the tool.
func (w *workspace) dropBrokenLinks() {
	for slot, target := range w.links() {
		_, stored := store.PackageAt(target)
		if store.IsInWork(target) || stored && !w.has(slot) || atomicfile.IsTemp(slot.Platform) {
			_ = os.RemoveAll(slot.In(w.providers)) // the tool replaces it, or says why it cannot
		}
	}
}

// link makes path a link to target in one step, replacing any other link.
func link(target, path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	if err := os.Symlink(target, path); !errors.Is(err, fs.ErrExist) {
		return err
	}
	temp := atomicfile.TempPath(filepath.Dir(path))
	if err := os.Symlink(target, temp); err != nil {
		return err
	}
	if err := os.Rename(temp, path); err != nil {
		return errors.Join(err, os.Remove(temp))
	}
	return nil
}

// adopt replaces the slot's link with the directory files, as an init with no
// cache would have left it.
func (w *workspace) adopt(slot store.Slot, files string) error {
	path := slot.In(w.providers)
	temp := atomicfile.TempPath(filepath.Dir(path))
	err := tree.Move(files, temp)
	if err == nil {
		err = os.Remove(path)
	}
	if err == nil {
		err = os.Rename(temp, path)
	}
	if err != nil {
		_ = os.RemoveAll(temp) // the next init tries again
	}
	return err
}

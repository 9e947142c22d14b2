package store

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/procsafe/procsafe/cachedir/internal/tree"
	"github.com/procsafe/procsafe/internal/disk"
)

// StageDir is the private plugin cache in an init's work directory.
const StageDir = "plugins"

// A registration says where an earlier release has left symbolic links to stored
// packages. Unlike a hard link, those break if the package goes.
type registration struct {
	Host      string   `json:"host"`
	Providers string   `json:"providers"`
	Packages  []string `json:"packages"` // linked to when it was written
}

// Hostname tells apart the workspaces that have one path on several machines.
func Hostname() string {
	name, _ := os.Hostname() // hosts without a name pass for one
	return name
}

// Links returns the target of every slot in dir, or "" for a slot that is no
// link. After an error there may be more.
func Links(dir string) (map[Slot]string, error) {
	leaves, err := tree.Leaves(dir, SlotDepth)
	links := map[Slot]string{}
	for _, leaf := range leaves {
		slot, _ := ParseSlot(leaf)
		target, linkErr := os.Readlink(slot.In(dir))
		if links[slot] = target; linkErr != nil {
			if info, statErr := os.Lstat(slot.In(dir)); statErr == nil && info.Mode()&fs.ModeSymlink != 0 || statErr != nil && !errors.Is(statErr, fs.ErrNotExist) {
				err = errors.Join(err, linkErr)
			}
		}
	}
	return links, err
}

func linkedIDs(dir string) ([]string, error) {
	links, err := Links(dir)
	var ids []string
	for _, target := range links {
		if pkg, stored := PackageAt(target); stored {
			ids = append(ids, pkg.ID())
		}
	}
	return ids, err
}

// inUse returns the IDs of the packages that a workspace or a running init
// has a symbolic link to. It needs the prune lock. With forget, it drops the registrations
// that protect nothing. With a map and an error, some workspace could not be read,
// and counts as using all that it once did.
func (s *Store) inUse(foreignSince time.Time, forget bool) (map[string]bool, error) {
	stages, err := disk.List(s.path(workDir))
	if err != nil {
		return nil, err
	}
	var ids []string
	for _, name := range stages {
		seeded, err := linkedIDs(s.path(workDir, name, StageDir))
		// The links that seed a stage are made open to the group; a tool's own may not be.
		if err != nil && (!errors.Is(err, fs.ErrPermission) || !disk.IsShared(s.root)) {
			return nil, err
		}
		ids = append(ids, seeded...)
	}
	names, err := disk.List(s.path(workspacesDir))
	if err != nil {
		return nil, err
	}
	host := Hostname()
	var unread error
	for _, name := range names {
		path := s.path(workspacesDir, name)
		linked, err := protectedBy(path, host, foreignSince)
		if err != nil && linked == nil {
			return nil, err
		}
		if !errors.Is(err, fs.ErrPermission) { // which is usual for another user's
			unread = cmp.Or(unread, err)
		}
		if forget && (len(linked) == 0 || disk.IsTemp(name)) {
			_ = os.Remove(path) // the next Prune tries again
		}
		ids = append(ids, linked...)
	}
	used := map[string]bool{}
	for _, id := range ids {
		used[id] = true
	}
	return used, unread
}

// protectedBy fails on a record that may be whole but cannot be opened just now.
func protectedBy(path, host string, foreignSince time.Time) ([]string, error) {
	text, err := readFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot tell which packages a workspace uses: %w", err)
	}
	var registered registration
	if whole := json.Unmarshal(text, &registered) == nil; !whole {
		return nil, nil
	}
	linked, err := linkedIDs(registered.Providers)
	if err != nil || registered.Host != host && !tree.Modified(path).Before(foreignSince) {
		return append(linked, registered.Packages...), err
	}
	return linked, nil
}

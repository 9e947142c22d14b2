package store

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"time"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/shelf"
)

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

// Links returns the target of every release in dir, or "" for one that is no
// link. After an error there may be more.
func Links(dir string) (map[Release]string, error) {
	leaves, err := leavesOf(dir, releaseDepth)
	links := map[Release]string{}
	for _, leaf := range leaves {
		release, _ := parseRelease(leaf)
		info, linkErr := os.Lstat(release.In(dir))
		var target string
		if linkErr == nil && info.Mode()&fs.ModeSymlink != 0 {
			target, linkErr = os.Readlink(release.In(dir))
		}
		// EINVAL: a directory has just taken the link's place.
		if !errors.Is(linkErr, fs.ErrNotExist) && !errors.Is(linkErr, syscall.EINVAL) {
			err = errors.Join(err, linkErr)
		}
		links[release] = target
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

// markLinked sets InUse for the packages that a running init or a registered workspace has a
// symbolic link to, and for all if it cannot tell which those are. Only under the prune lock does
// that stay true. With forget, it drops the registrations that protect nothing.
func (s *Store) markLinked(items []shelf.Item, foreignSince time.Time, forget bool) error {
	stages, stagesErr := disk.List(s.path(workDir))
	workspaces, workspacesErr := disk.List(s.path(workspacesDir))
	unknown := errors.Join(stagesErr, workspacesErr)
	var ids []string
	for _, name := range stages {
		// The links that seed a stage are made open to the group, so only a tool's own can be missed.
		seeded, err := linkedIDs(s.path(workDir, name, pluginsDir))
		ids, unknown = append(ids, seeded...), cmp.Or(unknown, s.Shelf.UnlessAnotherUsers(err))
	}
	var unread error // of a workspace that counts as using all that it once did
	for _, name := range workspaces {
		path := s.path(workspacesDir, name)
		linked, err := protectedBy(path, foreignSince)
		if err != nil && linked == nil {
			unknown = cmp.Or(unknown, err)
			continue
		}
		if !errors.Is(err, fs.ErrPermission) { // which is usual for another user's
			unread = cmp.Or(unread, err)
		}
		if forget && (len(linked) == 0 || disk.IsTemp(name)) {
			_ = os.Remove(path) // the next Prune tries again
		}
		ids = append(ids, linked...)
	}
	linked := map[string]bool{}
	for _, id := range ids {
		linked[s.path(packagesDir, id)] = true
	}
	for i, item := range items {
		if item.Kind == KindProvider && (unknown != nil || linked[item.Dir]) {
			items[i].InUse = true
		}
	}
	return errors.Join(unknown, unread)
}

// protectedBy fails on a record that may be whole but cannot be opened just now.
func protectedBy(path string, foreignSince time.Time) ([]string, error) {
	text, err := disk.ReadFresh(path, maxRecordSize)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot tell which packages a workspace uses: %w", err)
	}
	var registered registration
	if whole := json.Unmarshal(text, &registered) == nil; !whole {
		return nil, nil
	}
	linked, err := linkedIDs(registered.Providers)
	mayBeOutOfSight := registered.Host != Hostname() && !disk.Modified(path).Before(foreignSince)
	if err != nil || mayBeOutOfSight {
		return append(linked, registered.Packages...), err
	}
	return linked, nil
}

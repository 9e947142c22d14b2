package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"time"
)

const (
	// unfinishedPrefix starts the name of what is not yet in its place. No object's name has an underscore.
	unfinishedPrefix = "_unfinished-"
	// unfinishedLifetime is when that counts as left by a killed writer. It may hold a state's secrets.
	unfinishedLifetime = 24 * time.Hour

	// putAttempts bounds how often a Put loses its empty directory to another's Delete.
	putAttempts = 100
)

// A directoryStore serves a file:// URL, with a file for each object. It never creates its root: a volume
// that failed to mount would pass for a store in which nothing blocks.
type directoryStore struct{ root string }

func directoryStoreAt(address *url.URL) (directoryStore, error) {
	root := address.Path
	if runtime.GOOS == "windows" {
		root = strings.TrimPrefix(root, "/") // before the drive
	}
	isOnlyPath := address.Host == "" && address.User == nil && address.RawQuery == "" && address.Fragment == ""
	if !isOnlyPath || !filepath.IsAbs(root) {
		return directoryStore{}, errors.New(storeVariable + " names no directory: write it as file:///mnt/procsafe")
	}
	return directoryStore{filepath.Clean(root)}, nil
}

// checkRoot returns an error that does not match fs.ErrNotExist, which would mean an absent object.
func (d directoryStore) checkRoot() (isShared bool, err error) {
	info, err := os.Stat(d.root)
	if err != nil || !info.IsDir() {
		return false, errors.New("the directory of " + storeVariable + " is missing or out of reach: mount it, or create it")
	}
	const sharedBits = fs.ModeSetgid | 0o020 // what Kubernetes' fsGroup makes of a volume
	return info.Mode()&sharedBits == sharedBits, nil
}

func (d directoryStore) serve(ctx context.Context, request storeRequest) (reply storeReply, err error) {
	name := request.Name
	if request.Operation == listOperation {
		name = path.Dir(name) // only this directory can hold a name with the prefix
	}
	local, err := filepath.Localize(name)
	if err != nil {
		return reply, fmt.Errorf("%q is no name of an object", name)
	}
	switch file := filepath.Join(d.root, local); request.Operation {
	case putOperation:
		err = d.put(ctx, file, request.Data)
	case getOperation:
		reply.Data, err = os.ReadFile(file)
	case listOperation:
		reply.Names, err = d.list(name, request.Name)
	case deleteOperation:
		err = d.delete(file)
	}
	_, rootErr := d.checkRoot()
	return reply, cmp.Or(rootErr, err)
}

// put returns once the object would survive a power cut.
func (d directoryStore) put(ctx context.Context, file string, data []byte) error {
	isShared, err := d.checkRoot()
	if err != nil {
		return err
	}
	for range putAttempts {
		if err = d.makeDirectory(filepath.Dir(file), isShared); err == nil {
			err = replaceFile(ctx, file, data, isShared)
		}
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return err
}

// makeDirectory gives each new directory its mode before its name, so that no other user is ever shut out.
func (d directoryStore) makeDirectory(dir string, isShared bool) error {
	if _, err := os.Stat(dir); dir == d.root || !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(dir)
	if err := d.makeDirectory(parent, isShared); err != nil {
		return err
	}
	unfinished := filepath.Join(parent, unfinishedPrefix+rand.Text())
	err := os.Mkdir(unfinished, 0o700)
	if err == nil && isShared {
		err = os.Chmod(unfinished, fs.ModeSetgid|0o770)
	}
	if err == nil {
		err = os.Rename(unfinished, dir)
	}
	_ = os.Remove(unfinished)                       // it is gone, unless a step has failed
	if err != nil && !errors.Is(err, fs.ErrExist) { // another writer may have been first
		return err
	}
	return flushDirectory(parent)
}

func replaceFile(ctx context.Context, file string, data []byte, isShared bool) error {
	unfinished, err := os.CreateTemp(filepath.Dir(file), unfinishedPrefix)
	if err != nil {
		return err
	}
	defer os.Remove(unfinished.Name())
	if _, err = unfinished.Write(data); err == nil && isShared {
		err = unfinished.Chmod(0o660)
	}
	// A Put that was given up must not replace a later one.
	if err := errors.Join(err, unfinished.Sync(), unfinished.Close(), ctx.Err()); err != nil {
		return err
	}
	if err := os.Rename(unfinished.Name(), file); err != nil {
		return err
	}
	return flushDirectory(filepath.Dir(file))
}

// flushDirectory passes over one that a Delete has removed meanwhile.
func flushDirectory(dir string) error {
	opened, err := os.Open(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer opened.Close()
	if runtime.GOOS == "windows" { // which cannot flush a directory
		return nil
	}
	return opened.Sync()
}

func (d directoryStore) list(top, prefix string) (names []string, err error) {
	err = fs.WalkDir(os.DirFS(d.root), top, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist): // never made, or deleted just now
			return nil
		case err != nil || name == top:
			return err
		case strings.HasPrefix(entry.Name(), unfinishedPrefix):
			if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > unfinishedLifetime {
				_ = os.Remove(filepath.Join(d.root, name)) // or else the next List does
			}
		case !strings.HasPrefix(name, prefix) || name == "lost+found":
		case entry.IsDir():
			return nil
		default:
			names = append(names, name)
		}
		if entry.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
	return names, err
}

// delete removes the directories that it empties, or each past run would leave one.
func (d directoryStore) delete(file string) error {
	if err := os.Remove(file); err != nil {
		return err
	}
	dir := filepath.Dir(file)
	for dir != d.root && os.Remove(dir) == nil {
		dir = filepath.Dir(dir)
	}
	return flushDirectory(dir)
}

package checkout

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/shelf"
)

const (
	urlKey, fetchKey = "remote.origin.url", "remote.origin.fetch"
	allBranches      = "+refs/heads/*:refs/remotes/origin/*"
)

// settings are the values in one config file, by key.
type settings map[string][]string

func (s settings) last(key string) string {
	if values := s[key]; len(values) > 0 {
		return values[len(values)-1]
	}
	return ""
}

// readSettings goes by file, since git does not answer for a repository that lacks a part.
func readSettings(ctx context.Context, t Tree, file string) (settings, error) {
	if present, err := disk.Present(file); !present {
		return settings{}, err
	}
	return listSettings(ctx, t, "--file", file)
}

func listSettings(ctx context.Context, t Tree, source ...string) (settings, error) {
	found := settings{}
	out, err := t.git(ctx, slices.Concat([]string{"config", "-z", "--list"}, source)...)
	for _, entry := range splitZ(out) {
		key, value, _ := strings.Cut(entry, "\n")
		found[key] = append(found[key], value)
	}
	return found, err
}

func (t Tree) configFile() string { return filepath.Join(t.Common, "config") }

// set gives a key of the repository's config these values, on the disk, unless it has them.
func (s settings) set(ctx context.Context, t Tree, key string, values ...string) (err error) {
	if slices.Equal(s[key], values) {
		return nil
	}
	config := []string{"config", "--file", t.configFile()}
	if len(values) == 0 {
		_, err = t.git(ctx, append(config, "--unset-all", "--", key)...)
	}
	for i, action := 0, "--replace-all"; i < len(values) && err == nil; i, action = i+1, "--add" {
		_, err = t.git(ctx, append(config, action, "--", key, values[i])...)
	}
	if err != nil {
		return err
	}
	return disk.Flush(ctx, []string{t.configFile(), t.Common})
}

// Initialize completes the repository, points origin at the URL, and returns the tree with its settings.
func Initialize(ctx context.Context, t Tree, url string, login Login) (_ Tree, err error) {
	if !IsSetUp(t, url, login) {
		if err := initialize(ctx, t, url, login); err != nil {
			return t, err
		}
	}
	t.record.Setup = t.setupDigest(url)
	t.config, t.style, err = readStyle(ctx, t)
	return t, err
}

func (t Tree) setupDigest(url string) string {
	return shelf.Digest(t.Dir, url, stampsOf(t.configFile(), filepath.Join(t.Git, "config.worktree")), fmt.Sprint(t.Complete()))
}

func initialize(ctx context.Context, t Tree, url string, login Login) error {
	config, err := readSettings(ctx, t, t.configFile())
	if err != nil {
		return err
	}
	// The URL is written last, so without it the first git init may not have ended.
	if (len(config[urlKey]) == 0 || !t.Complete()) && (t.explicit || t.Git == filepath.Join(t.Dir, ".git")) {
		if _, err := t.git(ctx, initCommand(t, config)...); err != nil {
			return err
		}
	}
	if t.Git != filepath.Join(t.Dir, ".git") && t.isSubmodule() {
		relative, _ := filepath.Rel(t.Git, t.Dir) // both are absolute
		if err := config.set(ctx, t, "core.worktree", filepath.ToSlash(relative)); err != nil {
			return err
		}
	}
	if err := checkWorkTree(ctx, t); err != nil {
		return err
	}
	if len(config[fetchKey]) == 0 {
		if err := config.set(ctx, t, fetchKey, allBranches); err != nil {
			return err
		}
	}
	if err = storeLogin(ctx, t, config, login); err != nil || len(config[urlKey]) > 0 && config[urlKey][0] == url {
		return err
	}
	return config.set(ctx, t, urlKey, url)
}

// initCommand keeps the formats of a repository that has lost its HEAD. Git
// would take it for a new one, and apply its defaults.
func initCommand(t Tree, config settings) []string {
	args := []string{"init", "--quiet"}
	if len(config[urlKey]) > 0 {
		args = []string{"-c", "init.defaultRefFormat=files", "init", "--quiet", "--object-format=sha1"}
	}
	if format := config.last("extensions.refstorage"); format != "" && !t.Complete() {
		args = append(args, "--ref-format="+format)
	}
	if format := config.last("extensions.objectformat"); format != "" {
		args = append(args, "--object-format="+format)
	}
	return args
}

// checkWorkTree refuses a repository whose files git keeps in another
// directory, as in a copy of one with an absolute core.worktree.
func checkWorkTree(ctx context.Context, t Tree) error {
	if t.explicit {
		return nil
	}
	top, err := t.git(ctx, "rev-parse", "--show-toplevel")
	if err != nil {
		return err
	}
	theirs, theirErr := os.Stat(top)
	if ours, err := os.Stat(t.Dir); err != nil || theirErr == nil && os.SameFile(ours, theirs) {
		return err
	}
	return refusal(fmt.Sprintf("the repository in %s has its work tree in %s: sync that, or unset core.worktree", t.Dir, top))
}

// SwitchHash gives a repository that is still empty the other hash function, and
// reports whether it did. git init has to choose before the remote is known.
func SwitchHash(ctx context.Context, t Tree) (bool, error) {
	objects, err := t.git(ctx, "cat-file", "--batch-all-objects", "--batch-check")
	if err != nil || objects != "" {
		return false, err
	}
	config, err := readSettings(ctx, t, t.configFile())
	if err != nil {
		return false, err
	}
	other := []string{"sha256"}
	if config.last("extensions.objectformat") == "sha256" {
		other = nil
	}
	// Reftables name their hash function. Initialize makes new ones where HEAD is missing.
	if config.last("extensions.refstorage") == "reftable" {
		for _, name := range []string{"HEAD", "reftable"} {
			if err := disk.RemoveBelow(t.Git, filepath.Join(t.Git, name), (*os.Root).RemoveAll); err != nil {
				return false, fmt.Errorf("changing the hash function: %w", err)
			}
		}
	}
	if err := config.set(ctx, t, "core.repositoryformatversion", "1"); err != nil {
		return false, err
	}
	return true, config.set(ctx, t, "extensions.objectformat", other...)
}

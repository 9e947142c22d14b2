package workspace

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/procsafe/procsafe/cachedir/internal/store"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/tf"
)

var (
	// pluginCacheDir matches HCL and JSON. It is for text without comments.
	pluginCacheDir  = regexp.MustCompile(`\bplugin_cache_dir"?\s*[=:]\s*("(?:[^"\\\n]|\\.)*")`)
	stringOrComment = regexp.MustCompile(`"(?:[^"\\\n]|\\.)*"|#.*|//.*|(?s:/\*.*?\*/)`)
)

// A PluginCache is the user's own, or "". The stage takes its place for the tool, which would
// unpack over what other plans are running. So it is read and filled here.
type PluginCache string

// PluginCache returns the one that the plain tool would use. program is the base name of its
// executable, if that is known.
func (c CLIConfig) PluginCache(program string) PluginCache {
	dir := cmp.Or(c.inv.Getenv("TF_PLUGIN_CACHE_DIR"), c.pluginCacheSetting(program))
	// A work directory is the stage of an init around this one.
	if path := tf.Resolve(c.inv.Dir, dir); dir != "" && !store.IsInWork(path) {
		return PluginCache(path)
	}
	return ""
}

func (c CLIConfig) pluginCacheSetting(program string) string {
	for _, file := range filesOf(program, slices.Clone(c.files)) {
		text := stringOrComment.ReplaceAllStringFunc(file.text, func(token string) string {
			if strings.HasPrefix(token, `"`) {
				return token
			}
			return " "
		})
		if match := pluginCacheDir.FindStringSubmatch(text); match != nil {
			dir, _ := strconv.Unquote(match[1]) // "" if the tool cannot read it either
			if dir = os.Expand(dir, c.inv.Getenv); dir != "" {
				return dir
			}
		}
	}
	return ""
}

// filesOf narrows the default configuration files to one tool's. OpenTofu reads
// Terraform's main file only if it has none of its own.
func filesOf(program string, files []cliFile) []cliFile {
	isTofus := func(file cliFile) bool {
		return slices.Contains([]string{".tofurc", "tofurc", "tofu.rc"}, filepath.Base(file.path)) ||
			filepath.Base(filepath.Dir(file.path)) == "opentofu"
	}
	hasOwn := func(file cliFile) bool {
		_, err := os.Stat(file.path)
		return err == nil && isTofus(file) && !strings.Contains(filepath.Base(file.path), ".tfrc")
	}
	switch {
	case len(files) == 1: // named by a variable
	case strings.HasPrefix(program, "terraform"):
		return slices.DeleteFunc(files, isTofus)
	case strings.HasPrefix(program, "tofu") && slices.ContainsFunc(files, hasOwn):
		return slices.DeleteFunc(files, func(file cliFile) bool {
			return slices.Contains([]string{".terraformrc", "terraform.rc"}, filepath.Base(file.path))
		})
	}
	return files
}

// Offer links into the stage what the workspace and the store lack, and the lock file vouches
// for. The tool would download over any other package, through the link.
func (dir PluginCache) Offer(ctx context.Context, w *Workspace, stage *store.Stage) {
	if dir == "" || !w.LockKnown {
		return
	}
	for release, hashes := range w.Lock.Releases() {
		if w.Has(release) || disk.Exists(release.In(stage.Plugins)) {
			continue
		}
		digest, err := store.HashDir(ctx, release.In(string(dir)))
		if err == nil && slices.Contains(hashes, digest.H1()) {
			_ = store.Link(release.In(string(dir)), release.In(stage.Plugins)) // or else it is downloaded
		}
	}
}

// abandonedAfter is longer than any copy of a provider takes.
const abandonedAfter = time.Hour

// Fill adds a provider of the workspace, if it lacks it. That is a copy, since a plain init
// rewrites it in place.
func (dir PluginCache) Fill(ctx context.Context, w *Workspace, release store.Release) error {
	to := release.In(string(dir))
	if dir == "" || len(disk.Names(to)) > 0 {
		return nil
	}
	for _, name := range disk.Names(filepath.Dir(to)) {
		path := filepath.Join(filepath.Dir(to), name)
		if disk.IsTemp(name) && time.Since(disk.Modified(path)) > abandonedAfter {
			_ = os.RemoveAll(path) // the copy of a killed init is only litter
		}
	}
	if err := store.Copy(ctx, release.In(w.Providers), to); len(disk.Names(to)) == 0 {
		return err
	}
	return nil // whoever has filled it
}

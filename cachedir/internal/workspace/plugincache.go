package workspace

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/tf"
)

var (
	// pluginCacheDir matches HCL and JSON. It is for text without comments.
	pluginCacheDir  = regexp.MustCompile(`\bplugin_cache_dir"?\s*[=:]\s*("(?:[^"\\\n]|\\.)*")`)
	stringOrComment = regexp.MustCompile(`"(?:[^"\\\n]|\\.)*"|#.*|//.*|(?s:/\*.*?\*/)`)
)

// PluginCache returns the plugin cache that the plain tool would use, or "". program
// is the base name of its executable, if that is known.
func PluginCache(inv tf.Invocation, program string) string {
	if dir := inv.Getenv("TF_PLUGIN_CACHE_DIR"); dir != "" {
		return tf.Resolve(inv.Dir, dir)
	}
	r := reader{inv: inv, home: inv.Getenv("HOME")}
	for _, path := range filesOf(program, r.configFiles()) {
		data, _ := disk.ReadLimited(tf.Resolve(inv.StartDir, path), maxConfigSize) // the tool reports it
		text := stringOrComment.ReplaceAllStringFunc(string(data), func(token string) string {
			if strings.HasPrefix(token, `"`) {
				return token
			}
			return " "
		})
		if match := pluginCacheDir.FindStringSubmatch(text); match != nil {
			dir, _ := strconv.Unquote(match[1]) // "" if the tool cannot read it either
			if dir = os.Expand(dir, inv.Getenv); dir != "" {
				return tf.Resolve(inv.Dir, dir)
			}
		}
	}
	return ""
}

// filesOf narrows the default configuration files to one tool's. OpenTofu reads
// Terraform's main file only if it has none of its own.
func filesOf(program string, files []string) []string {
	isTofus := func(path string) bool {
		return slices.Contains([]string{".tofurc", "tofurc", "tofu.rc"}, filepath.Base(path)) ||
			filepath.Base(filepath.Dir(path)) == "opentofu"
	}
	hasOwn := func(path string) bool {
		_, err := os.Stat(path)
		return err == nil && isTofus(path) && !strings.Contains(filepath.Base(path), ".tfrc")
	}
	switch {
	case len(files) == 1: // named by a variable
	case strings.HasPrefix(program, "terraform"):
		return slices.DeleteFunc(files, isTofus)
	case strings.HasPrefix(program, "tofu") && slices.ContainsFunc(files, hasOwn):
		return slices.DeleteFunc(files, func(path string) bool {
			return slices.Contains([]string{".terraformrc", "terraform.rc"}, filepath.Base(path))
		})
	}
	return files
}

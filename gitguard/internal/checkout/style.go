package checkout

import (
	"cmp"
	"context"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/shelf"
)

var (
	// contentKeys are the settings that decide how git writes a file.
	contentKeys = regexp.MustCompile(`(?i)^(core\.(autocrlf|eol|symlinks|attributesfile)$|filter\.|lfs\.fetch(in|ex)clude$)`)

	// styleKeys adds those that decide which files it writes, or that bring in other settings.
	styleKeys = regexp.MustCompile(contentKeys.String() + `|^submodule\..*\.update$|^include`)
)

// A style is all outside a commit that decides what git writes for it. Git does not rewrite a file when that
// changes, so a checkout would keep line endings or LFS pointers that a fresh clone does not have.
type style struct {
	digest       string
	ignoresModes bool     // the file system keeps no links or no executable bit
	getsLFS      bool     // git writes the content of large files, and not pointers
	files        []string // that the settings come from, or could
}

func readStyle(ctx context.Context, t Tree) (config settings, s style, err error) {
	env := t.Env
	out, err := t.git(ctx, "config", "-z", "--list", "--show-origin")
	home := cmdutil.Getenv(env, "HOME")
	own := filepath.Join(cmp.Or(cmdutil.Getenv(env, "XDG_CONFIG_HOME"), filepath.Join(home, ".config")), "git")
	s.files = []string{
		filepath.Join(home, ".gitconfig"), filepath.Join(own, "config"), cmdutil.Getenv(env, "GIT_CONFIG_GLOBAL"), "/etc/gitconfig",
	}
	config, parts := settings{}, []string{cmdutil.Getenv(env, "GIT_LFS_SKIP_SMUDGE")}
	for pair := range slices.Chunk(splitZ(out), 2) {
		key, value, _ := strings.Cut(pair[len(pair)-1], "\n")
		config[key] = append(config[key], value)
		if contentKeys.MatchString(key) {
			parts = append(parts, key, value)
		}
		file, isFile := strings.CutPrefix(pair[0], "file:")
		if isFile && filepath.IsAbs(file) && !slices.Contains(s.files, file) {
			s.files = append(s.files, file)
		}
		if strings.HasPrefix(key, "include") && strings.HasSuffix(key, ".path") { // it may not be there yet
			s.files = append(s.files, expandPath(value, home, filepath.Dir(expandPath(file, home, t.Dir))))
		}
	}
	global := expandPath(cmp.Or(config.last("core.attributesfile"), filepath.Join(own, "attributes")), home, t.Dir)
	attributes := []string{filepath.Join(t.Common, "info", "attributes"), global}
	for _, file := range attributes {
		content, _ := disk.ReadFile(file) // git passes over it too
		parts = append(parts, string(content))
	}
	s.files, s.digest = append(s.files, attributes...), shelf.Digest(parts...)
	smudge := config.last("filter.lfs.smudge") + config.last("filter.lfs.process")
	s.getsLFS = smudge != "" && !strings.Contains(smudge, "--skip") && slices.Contains([]string{"", "0", "false"}, parts[0])
	s.ignoresModes = config.last("core.filemode") == "false" || config.last("core.symlinks") == "false"
	return config, s, err
}

// expandPath reads a path in a setting as git does.
func expandPath(name, home, base string) string {
	if inHome, is := strings.CutPrefix(name, "~/"); is {
		return filepath.Join(home, inHome)
	} else if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(base, name)
}

// of adds the attributes of a commit.
func (s style) of(files listing) string {
	parts := []string{s.digest}
	for name, file := range files {
		if isStyleFile(name) {
			parts = append(parts, name+file.object)
		}
	}
	slices.Sort(parts)
	return shelf.Digest(parts...)
}

// styleInputs changes whenever the style may have, and needs no git. Tokens that expire are left out.
func styleInputs(env, files []string) string {
	parts := []string{stampsOf(files...)}
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		number, isKey := strings.CutPrefix(name, "GIT_CONFIG_KEY_")
		switch {
		case isKey && styleKeys.MatchString(value):
			parts = append(parts, value, cmdutil.Getenv(env, "GIT_CONFIG_VALUE_"+number))
		case slices.Contains(styleVariables, name):
			parts = append(parts, entry)
		}
	}
	return shelf.Digest(parts...)
}

var styleVariables = []string{
	"HOME", "XDG_CONFIG_HOME", "GIT_LFS_SKIP_SMUDGE",
	"GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_CONFIG_PARAMETERS",
}

func isStyleFile(name string) bool {
	return name == ".gitattributes" || strings.HasSuffix(name, "/.gitattributes") || name == ".lfsconfig"
}

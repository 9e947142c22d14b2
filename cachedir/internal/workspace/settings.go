package workspace

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/cachedir/internal/store"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/tf"
	"github.com/procsafe/procsafe/internal/tf/hcl"
)

const (
	maxConfigSize   = 1 << 20
	credentialsFile = "credentials.tfrc.json"
)

var (
	// variables change who answers a request, or how the answer is checked.
	variables = []string{
		"HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "SSL_CERT_FILE", "SSL_CERT_DIR",
		"OPENTOFU_ENFORCE_GPG_VALIDATION", "OPENTOFU_ENFORCE_GPG_EXPIRATION",
	}
	// irrelevant are the items of a CLI config that do neither. A token that
	// is rotated must not empty the cache's memory.
	irrelevant = []string{
		"credentials", "credentials_helper", "oci_credentials", "disable_checkpoint", "disable_checkpoint_signature",
		"plugin_cache_dir", "plugin_cache_may_break_dependency_lock_file",
	}
	mirrorPath = regexp.MustCompile(`\bpath"?\s*[=:]\s*"([^"]*)"`)
)

// Settings are the installation settings of one init.
type Settings struct {
	// Key is the same for inits that get their providers from the same places.
	Key string
	// Private says why the workspace may have chosen the bytes that are
	// installed, so that they must not be shared. It is "" if it cannot have.
	Private string
}

// ReadSettings returns the settings of the init, for Terraform and OpenTofu alike.
func ReadSettings(inv tf.Invocation) Settings {
	r := reader{inv: inv, home: inv.Getenv("HOME")}
	for _, option := range []string{"plugin-dir", "from-module"} {
		if inv.Values(option) != nil {
			return Settings{Private: "it has -" + option}
		}
	}
	for _, name := range variables {
		r.facts = append(r.facts, inv.Getenv(name))
	}
	for _, path := range r.configFiles() {
		r.readConfig(tf.Resolve(inv.StartDir, path))
	}
	for _, dir := range r.impliedMirrors() {
		r.readMirror(dir)
	}
	key := sha256.Sum256(fmt.Appendf(nil, "%q", r.facts))
	return Settings{Key: hex.EncodeToString(key[:]), Private: r.private}
}

// Sources returns the files of the init's CLI configuration, and the directories of providers
// that the tool may search. They need not exist.
func Sources(inv tf.Invocation) (files, mirrors []string) {
	r := reader{inv: inv, home: inv.Getenv("HOME")}
	named, dirs := r.configFiles(), r.impliedMirrors()
	for _, dir := range r.configDirs() {
		named = append(named, filepath.Join(dir, credentialsFile))
	}
	for _, name := range named {
		path := tf.Resolve(inv.StartDir, name)
		text, _ := disk.ReadLimited(path, maxConfigSize) // the caller reads it too
		files, dirs = append(files, path), append(dirs, mirrorsIn(string(text))...)
	}
	for _, dir := range dirs {
		mirrors = append(mirrors, tf.Resolve(inv.StartDir, dir), tf.Resolve(inv.Dir, dir))
	}
	return files, slices.Compact(mirrors)
}

func mirrorsIn(config string) (dirs []string) {
	if strings.Contains(config, "filesystem_mirror") {
		for _, match := range mirrorPath.FindAllStringSubmatch(config, -1) {
			dirs = append(dirs, match[1])
		}
	}
	return dirs
}

type reader struct {
	inv     tf.Invocation
	home    string
	facts   []string
	private string
}

func (r *reader) userDir() string {
	if runtime.GOOS == "windows" {
		return filepath.Join(r.inv.Getenv("APPDATA"), "terraform.d")
	}
	return filepath.Join(r.homeDir(), ".terraform.d")
}

// homeDir falls back on the account, as the tools do.
func (r *reader) homeDir() string {
	if r.home == "" {
		if account, err := user.Current(); err == nil {
			r.home = account.HomeDir
		}
	}
	return r.home
}

func (r *reader) configDirs() []string {
	dirs := []string{r.userDir()}
	if xdg := r.inv.Getenv("XDG_CONFIG_HOME"); xdg != "" {
		dirs = append(dirs, filepath.Join(xdg, "opentofu"))
	}
	return dirs
}

func (r *reader) configFiles() []string {
	if file := cmp.Or(r.inv.Getenv("TF_CLI_CONFIG_FILE"), r.inv.Getenv("TERRAFORM_CONFIG")); file != "" {
		return []string{file}
	}
	files := []string{filepath.Join(r.homeDir(), ".terraformrc"), filepath.Join(r.homeDir(), ".tofurc")}
	if appData := r.inv.Getenv("APPDATA"); appData != "" {
		files = append(files, filepath.Join(appData, "terraform.rc"), filepath.Join(appData, "tofu.rc"))
	}
	for _, dir := range r.configDirs() {
		for _, name := range disk.Names(tf.Resolve(r.inv.StartDir, dir)) {
			isConfig := name == "tofurc" || filepath.Ext(strings.TrimSuffix(name, ".json")) == ".tfrc"
			if isConfig && name != credentialsFile {
				files = append(files, filepath.Join(dir, name))
			}
		}
	}
	return files
}

func (r *reader) readConfig(path string) {
	data, err := disk.ReadLimited(path, maxConfigSize)
	if errors.Is(err, fs.ErrNotExist) || path == os.DevNull {
		return
	} else if err != nil {
		r.private = "its CLI configuration cannot be read"
		return
	}
	text := string(data)
	items, err := hcl.File(text).Items()
	// The tools read an older HCL, whose strings can end elsewhere.
	if err != nil || strings.ContainsAny(text, `$%\<`) {
		r.facts = append(r.facts, text) // such as JSON
	}
	for _, item := range items {
		if !isIrrelevant(item) {
			r.facts = append(append(r.facts, item.Name, item.Value.Text), item.Labels...)
		}
	}
	for _, dir := range mirrorsIn(text) {
		r.readMirror(dir)
	}
}

// isIrrelevant is wary of an attribute, since the tools take what follows its
// value on the same line for another item.
func isIrrelevant(item hcl.Item) bool {
	_, isString := item.Value.Literal()
	isBool := item.Value.Text == "true" || item.Value.Text == "false"
	return slices.Contains(irrelevant, item.Name) && (item.IsBlock || isString || isBool)
}

// impliedMirrors are the directories that the tools search unless they are
// configured not to.
func (r *reader) impliedMirrors() []string {
	dirs := []string{filepath.Join("terraform.d", "plugins"), filepath.Join(r.userDir(), "plugins")}
	shares := filepath.SplitList(cmp.Or(r.inv.Getenv("XDG_DATA_DIRS"), "/usr/local/share:/usr/share"))
	for _, share := range append(shares, cmp.Or(r.inv.Getenv("XDG_DATA_HOME"), filepath.Join(r.homeDir(), ".local", "share"))) {
		dirs = append(dirs, filepath.Join(share, "terraform", "plugins"), filepath.Join(share, "opentofu", "plugins"))
	}
	switch runtime.GOOS {
	case "darwin":
		const support = "/Library/Application Support/io.terraform/plugins"
		dirs = append(dirs, support, r.homeDir()+support)
	case "windows":
		dirs = append(dirs, filepath.Join(r.inv.Getenv("APPDATA"), "HashiCorp", "Terraform", "plugins"))
	}
	return dirs
}

// readMirror notes a directory of providers. A relative one is looked for
// before and after -chdir.
func (r *reader) readMirror(dir string) {
	for _, base := range slices.Compact([]string{r.inv.StartDir, r.inv.Dir}) {
		path := tf.Resolve(base, dir)
		if _, err := os.Lstat(path); err != nil {
			continue
		}
		if !filepath.IsAbs(dir) || strings.HasPrefix(path, r.inv.Dir+string(filepath.Separator)) {
			r.private = "it has providers of its own, as in terraform.d/plugins"
			return
		}
		// The separator makes the walk follow a link. What it cannot read, the tool cannot either.
		stamp, _ := store.StampOf(path + string(filepath.Separator))
		r.facts = append(r.facts, path, stamp.Files)
		return
	}
}

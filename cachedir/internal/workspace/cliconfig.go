package workspace

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/tf"
)

const (
	maxConfigSize   = 1 << 20
	credentialsFile = "credentials.tfrc.json"
)

// A CLIConfig is one reading of the files that configure the tool itself, such as .terraformrc. It has
// both Terraform's and OpenTofu's, since the program's name may not tell which runs.
type CLIConfig struct {
	inv   tf.Invocation
	home  string
	files []cliFile
}

// A cliFile that is absent has no text.
type cliFile struct {
	path, text string
	unread     bool
}

// ReadCLIConfig reads those of the init.
func ReadCLIConfig(inv tf.Invocation) CLIConfig {
	c := CLIConfig{inv: inv, home: inv.Getenv("HOME")}
	if c.home == "" { // the tools fall back on the account
		if account, err := user.Current(); err == nil {
			c.home = account.HomeDir
		}
	}
	for _, path := range c.paths() {
		c.files = append(c.files, c.read(path))
	}
	return c
}

func (c CLIConfig) read(path string) cliFile {
	path = tf.Resolve(c.inv.StartDir, path)
	text, err := disk.ReadLimited(path, maxConfigSize)
	return cliFile{path, string(text), err != nil && !errors.Is(err, fs.ErrNotExist) && path != os.DevNull}
}

func (c CLIConfig) paths() []string {
	if file := cmp.Or(c.inv.Getenv("TF_CLI_CONFIG_FILE"), c.inv.Getenv("TERRAFORM_CONFIG")); file != "" {
		return []string{file}
	}
	files := []string{filepath.Join(c.home, ".terraformrc"), filepath.Join(c.home, ".tofurc")}
	if appData := c.inv.Getenv("APPDATA"); appData != "" {
		files = append(files, filepath.Join(appData, "terraform.rc"), filepath.Join(appData, "tofu.rc"))
	}
	for _, dir := range c.dirs() {
		for _, name := range disk.Names(tf.Resolve(c.inv.StartDir, dir)) {
			isConfig := name == "tofurc" || filepath.Ext(strings.TrimSuffix(name, ".json")) == ".tfrc"
			if isConfig && name != credentialsFile {
				files = append(files, filepath.Join(dir, name))
			}
		}
	}
	return files
}

func (c CLIConfig) userDir() string {
	if runtime.GOOS == "windows" {
		return filepath.Join(c.inv.Getenv("APPDATA"), "terraform.d")
	}
	return filepath.Join(c.home, ".terraform.d")
}

func (c CLIConfig) dirs() []string {
	if xdg := c.inv.Getenv("XDG_CONFIG_HOME"); xdg != "" {
		return []string{c.userDir(), filepath.Join(xdg, "opentofu")}
	}
	return []string{c.userDir()}
}

// credentials reads the files that "terraform login" writes.
func (c CLIConfig) credentials() (files []cliFile) {
	for _, dir := range c.dirs() {
		files = append(files, c.read(filepath.Join(dir, credentialsFile)))
	}
	return files
}

// sources returns the files, and the directories of providers that the tool may search. They need not exist.
func (c CLIConfig) sources() (files, mirrors []string) {
	dirs := c.impliedMirrors()
	for _, file := range slices.Concat(c.files, c.credentials()) {
		files, dirs = append(files, file.path), append(dirs, mirrorsIn(file.text)...)
	}
	for _, dir := range dirs {
		mirrors = append(mirrors, tf.Resolve(c.inv.StartDir, dir), tf.Resolve(c.inv.Dir, dir))
	}
	return files, slices.Compact(mirrors)
}

var mirrorPath = regexp.MustCompile(`\bpath"?\s*[=:]\s*"([^"]*)"`)

func mirrorsIn(config string) (dirs []string) {
	if strings.Contains(config, "filesystem_mirror") {
		for _, match := range mirrorPath.FindAllStringSubmatch(config, -1) {
			dirs = append(dirs, match[1])
		}
	}
	return dirs
}

// impliedMirrors are the directories that the tools search unless they are
// configured not to.
func (c CLIConfig) impliedMirrors() []string {
	dirs := []string{filepath.Join("terraform.d", "plugins"), filepath.Join(c.userDir(), "plugins")}
	shares := filepath.SplitList(cmp.Or(c.inv.Getenv("XDG_DATA_DIRS"), "/usr/local/share:/usr/share"))
	for _, share := range append(shares, cmp.Or(c.inv.Getenv("XDG_DATA_HOME"), filepath.Join(c.home, ".local", "share"))) {
		dirs = append(dirs, filepath.Join(share, "terraform", "plugins"), filepath.Join(share, "opentofu", "plugins"))
	}
	switch runtime.GOOS {
	case "darwin":
		const support = "/Library/Application Support/io.terraform/plugins"
		dirs = append(dirs, support, c.home+support)
	case "windows":
		dirs = append(dirs, filepath.Join(c.inv.Getenv("APPDATA"), "HashiCorp", "Terraform", "plugins"))
	}
	return dirs
}

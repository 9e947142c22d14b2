package workspace

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/cachedir/internal/store"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/tf"
	"github.com/procsafe/procsafe/internal/tf/hcl"
)

var (
	// routeVariables change who answers a request, or how the answer is checked.
	routeVariables = []string{
		"HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "SSL_CERT_FILE", "SSL_CERT_DIR",
		"OPENTOFU_ENFORCE_GPG_VALIDATION", "OPENTOFU_ENFORCE_GPG_EXPIRATION",
	}
	// irrelevant are the items of a CLI config that do neither. A token that
	// is rotated must not empty the cache's memory.
	irrelevant = []string{
		"credentials", "credentials_helper", "oci_credentials", "disable_checkpoint", "disable_checkpoint_signature",
		"plugin_cache_dir", "plugin_cache_may_break_dependency_lock_file",
	}
)

// Settings are the installation settings of one init.
type Settings struct {
	// Key is the same for inits that get their providers from the same places.
	Key string
	// Private says why the workspace may have chosen the bytes that are
	// installed, so that they must not be shared. It is "" if it cannot have.
	Private string
}

// Settings returns those of the init, for Terraform and OpenTofu alike.
func (c CLIConfig) Settings() (settings Settings) {
	for _, option := range []string{"plugin-dir", "from-module"} {
		if c.inv.Values(option) != nil {
			return Settings{Private: "it has -" + option}
		}
	}
	var facts []string
	for _, name := range routeVariables {
		facts = append(facts, c.inv.Getenv(name))
	}
	addMirrors := func(dirs []string) {
		for _, dir := range dirs {
			stamp, isOwn := c.stampMirror(dir)
			if facts = append(facts, stamp...); isOwn {
				settings.Private = "it has providers of its own, as in terraform.d/plugins"
			}
		}
	}
	for _, file := range c.files {
		if file.unread {
			settings.Private = "its CLI configuration cannot be read"
		}
		facts = append(facts, relevantIn(file.text)...)
		addMirrors(mirrorsIn(file.text))
	}
	addMirrors(c.impliedMirrors())
	key := sha256.Sum256(fmt.Appendf(nil, "%q", facts))
	settings.Key = hex.EncodeToString(key[:])
	return settings
}

// relevantIn returns the parts of a CLI configuration that can change what is installed.
func relevantIn(text string) (facts []string) {
	items, err := hcl.File(text).Items()
	// The tools read an older HCL, whose strings can end elsewhere.
	if err != nil || strings.ContainsAny(text, `$%\<`) {
		facts = append(facts, text) // such as JSON
	}
	for _, item := range items {
		if !isIrrelevant(item) {
			facts = append(append(facts, item.Name, item.Value.Text), item.Labels...)
		}
	}
	return facts
}

// isIrrelevant is wary of an attribute, since the tools take what follows its
// value on the same line for another item.
func isIrrelevant(item hcl.Item) bool {
	_, isString := item.Value.Literal()
	isBool := item.Value.Text == "true" || item.Value.Text == "false"
	return slices.Contains(irrelevant, item.Name) && (item.IsBlock || isString || isBool)
}

// stampMirror describes a directory of providers, unless it is the workspace's own. A relative one
// is looked for before and after -chdir.
func (c CLIConfig) stampMirror(dir string) (facts []string, isOwn bool) {
	for _, base := range slices.Compact([]string{c.inv.StartDir, c.inv.Dir}) {
		path := tf.Resolve(base, dir)
		if !disk.Exists(path) {
			continue
		}
		if !filepath.IsAbs(dir) || strings.HasPrefix(path, c.inv.Dir+string(filepath.Separator)) {
			return nil, true
		}
		// The separator makes the walk follow a link. What it cannot read, the tool cannot either.
		stamp, _ := store.StampOf(path + string(filepath.Separator))
		return []string{path, stamp.Files}, false
	}
	return nil, false
}

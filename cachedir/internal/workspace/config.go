package workspace

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/tf"
)

const maxModules = 2000

// defaultHosts complete an address that has no host, in Terraform and OpenTofu.
var defaultHosts = []string{"registry.terraform.io/", "registry.opentofu.org/"}

// Name returns an address without a default host, so that it is the same
// whichever tool reads the configuration.
func Name(address string) string {
	for _, host := range defaultHosts {
		address = strings.TrimPrefix(address, host)
	}
	return address
}

// Addresses returns the addresses that have the name.
func Addresses(name string) []string {
	if strings.Count(name, "/") == 1 {
		return []string{defaultHosts[0] + name, defaultHosts[1] + name}
	}
	return []string{name}
}

// IsName reports whether text is the [Name] of a valid address.
func IsName(text string) bool { return addressPattern.MatchString(Addresses(text)[0]) }

// A Config is what a root module and its local child modules say.
type Config struct {
	// Providers maps a provider's [Name] to its version constraints.
	Providers map[string]string
	// Unread names what may need more providers: remote modules, and files that
	// could not be read. It is sorted.
	Unread []string

	// Dirs are those of the modules that were read.
	Dirs []string
}

// Scan reads the modules in dirs, and their local children. It gives up when ctx ends.
func Scan(ctx context.Context, dirs ...string) Config {
	config := Config{Providers: map[string]string{}}
	seen := map[string]bool{}
	for _, dir := range dirs {
		seen[dir] = true
	}
	for queue := slices.Clone(dirs); len(queue) > 0 && ctx.Err() == nil; queue = queue[1:] {
		config.Dirs = append(config.Dirs, queue[0])
		found := module{sources: map[string]string{}}
		unread := tf.ReadModule(ctx, queue[0], blockLabels, found.read)
		config.addProviders(found)
		config.Unread = append(append(config.Unread, unread...), found.remote...)
		for _, source := range found.children {
			if child := disk.RealPath(filepath.Join(queue[0], source)); !seen[child] && len(seen) < maxModules {
				seen[child], queue = true, append(queue, child)
			}
		}
	}
	config.Unread = Union(config.Unread)
	return config
}

func (c Config) addProviders(found module) {
	for _, use := range found.uses {
		source := strings.ToLower(cmp.Or(found.sources[use.localName], use.localName))
		if source == "terraform" || strings.HasPrefix(source, "terraform.io/builtin/") {
			continue
		}
		if !strings.Contains(source, "/") {
			source = "hashicorp/" + source
		}
		name := Name(source)
		if known, seen := c.Providers[name]; (!seen || use.constraints != "") && IsName(name) {
			c.Providers[name] = strings.Trim(known+","+use.constraints, ",")
		}
	}
}

// A module is what the files of one directory say.
type module struct {
	sources  map[string]string // by local name
	uses     []use
	children []string // relative directories
	remote   []string // the sources of the others
}

type use struct{ localName, constraints string }

// blockLabels has the types of the blocks that can call for a provider, with the number of their labels.
var blockLabels = map[string]int{"terraform": 0, "provider": 1, "module": 1, "resource": 2, "data": 2, "ephemeral": 2}

func (m *module) read(block tf.Block) {
	switch block.Type {
	case "terraform":
		for _, required := range block.Blocks("required_providers", 0) {
			m.readRequirements(required.Body)
		}
	case "provider":
		m.require(block.Labels[0], "", block.Get("version").String())
	case "module":
		m.call(block.Get("source").String(), block.Get("version").String())
	default:
		m.useResource(block.Labels[0], block.Get("provider").String())
	}
}

func (m *module) readRequirements(required tf.Body) {
	for _, provider := range required.Attributes() {
		if constraints, isString := provider.Literal(); isString {
			m.require(provider.Name, "", constraints)
		} else {
			m.require(provider.Name, provider.Get("source").String(), provider.Get("version").String())
		}
	}
}

func (m *module) require(localName, source, constraints string) {
	m.sources[localName] = cmp.Or(source, m.sources[localName])
	m.uses = append(m.uses, use{localName, constraints})
}

// useResource notes the provider that a resource names, or else implies.
func (m *module) useResource(resourceType, provider string) {
	localName, _, _ := strings.Cut(resourceType, "_")
	if provider != "" {
		localName, _, _ = strings.Cut(provider, ".")
	}
	m.uses = append(m.uses, use{localName: localName})
}

func (m *module) call(source, version string) {
	if path := strings.ReplaceAll(source, `\`, "/"); strings.HasPrefix(path, "./") || strings.HasPrefix(path, "../") {
		m.children = append(m.children, path)
	} else {
		m.remote = append(m.remote, source+" "+version)
	}
}

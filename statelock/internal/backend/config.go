package backend

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/tf"
	"github.com/procsafe/procsafe/internal/tf/hcl"
)

// unevaluated stands for a value that only the tool can work out, such as one
// from an OpenTofu variable.
const unevaluated = "${unevaluated}"

var (
	configFile   = regexp.MustCompile(`^[^.].*\.(tf|tofu)(\.json)?$`)
	overrideFile = regexp.MustCompile(`(^|_)override\.(tf|tofu)(\.json)?$`)
	bareLiteral  = regexp.MustCompile(`^(true|false|null|0|[1-9][0-9]*)$`)
)

// A block is the body of a backend block, or of a file of settings for one.
type block = map[string]json.RawMessage

// configured returns the backend that an init would record: the root module's,
// with the settings of -backend-config.
func configured(inv tf.Invocation, workspace string) (Backend, error) {
	b := Backend{inv: inv, Workspace: workspace}
	if err := b.readModule(); err != nil || b.Type == "" {
		return b, err
	}
	for _, option := range inv.Values("backend-config") {
		name, value, isSetting := strings.Cut(option, "=")
		switch {
		case option == "":
		case isSetting && strings.HasPrefix(strings.TrimSpace(value), "{"):
			b.config[strings.TrimSpace(name)] = evaluate(hcl.File(strings.TrimSpace(value)))
		case isSetting:
			b.config[strings.TrimSpace(name)] = quote(value)
		case inv.IsStream(option):
			b.unread = errors.New("a -backend-config file can be read only once")
		default:
			text, err := readOptional(tf.Resolve(inv.Dir, option))
			if err != nil {
				return b, err
			}
			settings, ok := readBlock(option, text)
			if !ok {
				b.unread = errors.New("a -backend-config file is not valid")
			}
			maps.Copy(b.config, settings)
		}
	}
	return b, nil
}

// readModule finds the root module's backend block. An override file's replaces it.
func (b *Backend) readModule() error {
	entries, err := os.ReadDir(b.inv.Dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, overrides := range []bool{false, true} {
		for _, entry := range entries {
			name := entry.Name()
			if entry.IsDir() || !configFile.MatchString(name) || overrideFile.MatchString(name) != overrides {
				continue
			}
			text, err := readOptional(filepath.Join(b.inv.Dir, name))
			if errors.Is(err, disk.ErrTooLarge) {
				b.unread = fmt.Errorf("%s is too large to be searched for a backend block; run init first", name)
				return nil
			} else if err != nil {
				return err
			}
			for kind, settings := range backendBlocks(name, text) {
				b.unread = nil
				if b.Type != "" && !overrides { // such as one for each tool, in main.tf and main.tofu
					b.unread = fmt.Errorf("%s has a second backend block; run init first", name)
				}
				b.Type, b.config = kind, block{}
				maps.Copy(b.config, settings)
			}
		}
	}
	return nil
}

// backendBlocks returns a file's backend blocks by type. A file that is not
// valid has none: the tool will say what is wrong with it, and lock nothing.
func backendBlocks(name, text string) map[string]block {
	found := map[string]block{}
	if !strings.Contains(text, "backend") && !strings.Contains(text, "cloud") {
		return found
	}
	if strings.HasSuffix(name, ".json") {
		file, _ := readBlock(name, text)
		var several []json.RawMessage
		if json.Unmarshal(file["terraform"], &several) != nil {
			several = []json.RawMessage{file["terraform"]}
		}
		for _, raw := range several {
			terraform, _ := asObject(raw)
			backends, _ := asObject(terraform["backend"])
			for kind, body := range backends {
				found[kind], _ = asObject(body)
			}
			if cloud, ok := asObject(terraform["cloud"]); ok {
				found["cloud"] = cloud
			}
		}
		return found
	}
	items, _ := hcl.File(text).Items()
	for _, item := range items {
		if !item.IsBlock || item.Name != "terraform" {
			continue
		}
		inner, _ := item.Value.Items()
		for _, item := range inner {
			if item.IsBlock && item.Name == "backend" && len(item.Labels) == 1 {
				found[item.Labels[0]], _ = readBlock(name, item.Value.Text)
			} else if item.IsBlock && item.Name == "cloud" {
				found["cloud"], _ = readBlock(name, item.Value.Text)
			}
		}
	}
	return found
}

// readBlock reads settings in the syntax of the file of that name.
func readBlock(name, text string) (block, bool) {
	if strings.HasSuffix(name, ".json") {
		// A template in a string is evaluated too.
		return asObject([]byte(strings.ReplaceAll(text, "${", unevaluated)))
	}
	items, err := hcl.File(text).Items()
	return evaluateItems(items, true), err == nil
}

// evaluateItems reads one level of nesting, which is all that any address has.
func evaluateItems(items []hcl.Item, outermost bool) block {
	settings := block{}
	for _, item := range items {
		if item.IsBlock && outermost {
			inner, _ := item.Value.Items()
			settings[item.Name], _ = json.Marshal(evaluateItems(inner, false)) // its values are valid
		} else if outermost {
			settings[item.Name] = evaluate(item.Value)
		} else {
			settings[item.Name] = evaluateFlat(item.Value)
		}
	}
	return settings
}

func evaluate(expression hcl.Span) json.RawMessage {
	if items, ok := expression.Object(); ok {
		object, _ := json.Marshal(evaluateItems(items, false)) // its values are valid
		return object
	}
	return evaluateFlat(expression)
}

func evaluateFlat(expression hcl.Span) json.RawMessage {
	if text, ok := expression.Literal(); ok {
		return quote(text)
	}
	if texts, ok := expression.Literals(); ok {
		list, _ := json.Marshal(texts) // strings cannot fail
		return list
	}
	if word := strings.TrimSpace(expression.Text); bareLiteral.MatchString(word) {
		return json.RawMessage(word)
	}
	return quote(unevaluated)
}

func quote(text string) json.RawMessage {
	quoted, _ := json.Marshal(text) // a string cannot fail
	return quoted
}

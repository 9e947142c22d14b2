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
			b.config[strings.TrimSpace(name)] = evaluate(tf.Body{Text: strings.TrimSpace(value)})
		case isSetting:
			b.config[strings.TrimSpace(name)] = quote(value)
		case inv.IsStream(option):
			b.unread = errors.New("a -backend-config file can be read only once")
		default:
			text, err := readOptional(tf.Resolve(inv.Dir, option))
			if err != nil {
				return b, err
			}
			file, err := tf.ParseConfig(option, text)
			if err != nil {
				b.unread = errors.New("a -backend-config file is not valid")
			}
			maps.Copy(b.config, settingsOf(file))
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
			if entry.IsDir() || !tf.IsConfigFile(name) || overrideFile.MatchString(name) != overrides {
				continue
			}
			text, err := readOptional(filepath.Join(b.inv.Dir, name))
			if errors.Is(err, disk.ErrTooLarge) {
				b.unread = fmt.Errorf("%s is too large to be searched for a backend block; run init first", name)
				return nil
			} else if err != nil {
				return err
			}
			for _, found := range backendBlocks(name, text) {
				b.unread = nil
				if b.Type != "" && !overrides { // such as one for each tool, in main.tf and main.tofu
					b.unread = fmt.Errorf("%s has a second backend block; run init first", name)
				}
				b.Type, b.config = found.Labels[0], settingsOf(found.Body)
			}
		}
	}
	return nil
}

// backendBlocks returns a file's backend and cloud blocks, each with its type as its label. A file that
// is not valid has none: the tool will say what is wrong with it, and lock nothing.
func backendBlocks(name, text string) (found []tf.Block) {
	if !strings.Contains(text, "backend") && !strings.Contains(text, "cloud") {
		return nil
	}
	file, _ := tf.ParseConfig(name, text)
	for _, terraform := range file.Blocks("terraform", 0) {
		found = append(found, terraform.Blocks("backend", 1)...)
		for _, cloud := range terraform.Blocks("cloud", 0) {
			found = append(found, tf.Block{Labels: []string{"cloud"}, Body: cloud.Body})
		}
	}
	return found
}

// settingsOf gives a backend's settings the form in which init records them.
func settingsOf(body tf.Body) block {
	settings := block{}
	for _, attribute := range body.Attributes() {
		settings[attribute.Name] = evaluate(attribute.Body)
	}
	for _, name := range []string{"workspaces", "endpoints"} { // the only blocks that are part of an address
		for _, nested := range body.Blocks(name, 0) {
			settings[name] = evaluateObject(nested.Body)
		}
	}
	return settings
}

// evaluate reads one level of nesting, which is all that any address has.
func evaluate(value tf.Body) json.RawMessage {
	if _, isObject := hcl.File(value.Text).Object(); isObject {
		return evaluateObject(value)
	}
	return evaluateFlat(value)
}

func evaluateObject(value tf.Body) json.RawMessage {
	fields := block{}
	for _, field := range value.Attributes() {
		fields[field.Name] = evaluateFlat(field.Body)
	}
	object, _ := json.Marshal(fields) // its values are valid
	return object
}

func evaluateFlat(value tf.Body) json.RawMessage {
	if value.IsJSON { // where a string can be a template too
		return json.RawMessage(strings.ReplaceAll(value.Text, "${", unevaluated))
	}
	if text, ok := value.Literal(); ok {
		return quote(text)
	}
	if texts, ok := hcl.File(value.Text).Literals(); ok {
		list, _ := json.Marshal(texts) // strings cannot fail
		return list
	}
	if word := strings.TrimSpace(value.Text); bareLiteral.MatchString(word) {
		return json.RawMessage(word)
	}
	return quote(unevaluated)
}

func quote(text string) json.RawMessage {
	quoted, _ := json.Marshal(text) // a string cannot fail
	return quoted
}

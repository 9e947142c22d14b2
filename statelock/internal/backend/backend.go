// Package backend finds which state a command uses, and which processes are
// working on it.
//
// Most commands use the backend that init recorded in their directory. An apply
// of a saved plan uses the plan's, and an init that sets up a backend uses the
// configuration's.
package backend

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/tf"
	"github.com/procsafe/procsafe/statelock/internal/statefile"
)

// maxSettings bounds a file of settings or configuration, usually a few kilobytes.
const maxSettings = 16 << 20

// A Backend is where a command keeps its state. Its Type is "" if that is
// unknown, or local by default.
type Backend struct {
	Type      string
	Workspace string
	// Variables are those of a saved plan, which OpenTofu's backend block can use.
	Variables map[string]json.RawMessage
	// Planned is the state that a saved plan was made from. The tool applies it to no other.
	Planned *statefile.State

	config map[string]json.RawMessage
	inv    tf.Invocation // supplies the settings that config leaves out
	// unread says why the backend that the command uses could not be found out.
	unread error
}

// Recorded returns the backend that init recorded in the command's directory,
// which is the one that force-unlock uses. A record that is missing or torn
// names none. One that cannot be read is an error.
func Recorded(inv tf.Invocation) (Backend, error) {
	var record struct {
		Backend struct {
			Type   string
			Config map[string]json.RawMessage
		}
		StateStore *struct{} `json:"state_store"`
	}
	data, err := readOptional(filepath.Join(inv.DataDir, "terraform.tfstate"))
	selected, selectedErr := readOptional(filepath.Join(inv.DataDir, "environment"))
	b := Backend{inv: inv, Workspace: cmp.Or(namedWorkspace(inv), inv.Getenv("TF_WORKSPACE"), strings.TrimSpace(selected), "default")}
	switch {
	case data == "":
	case json.Unmarshal([]byte(data), &record) != nil:
		b.unread = errors.New("the backend that init recorded is damaged; run init -reconfigure")
	case record.StateStore != nil:
		b.Type = "state_store"
	default:
		b.Type, b.config = record.Backend.Type, record.Backend.Config
	}
	return b, errors.Join(err, selectedErr)
}

// Of returns the backend whose lock the command is about to ask for.
func Of(inv tf.Invocation) (Backend, error) {
	recorded, err := Recorded(inv)
	switch plan := savedPlan(inv); {
	case err != nil:
		return Backend{}, err
	case plan != "" && recorded.Type != "cloud": // where a saved plan is only a link to a remote run
		return planned(inv, plan, recorded.Workspace)
	case inv.Subcommand == "init" && (recorded.Type == "" || reconfigures(inv)):
		return configured(inv, recorded.Workspace)
	}
	return recorded, nil
}

// savedPlan returns the file that an apply is given, or "".
func savedPlan(inv tf.Invocation) string {
	operands := inv.Operands()
	if inv.Subcommand != "apply" || len(operands) == 0 {
		return ""
	}
	path := tf.Resolve(inv.Dir, operands[0])
	if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) || err == nil && info.IsDir() {
		return "" // a mistake that the tool reports or, up to Terraform 0.14, the configuration
	}
	return path
}

// reconfigures reports whether an init may leave the recorded backend.
func reconfigures(inv tf.Invocation) bool {
	return inv.Bool("backend", true) && (inv.Bool("reconfigure", false) || Migrates(inv) || inv.Value("backend-config") != "")
}

// Migrates reports an init that is told to copy the state to a changed backend.
func Migrates(inv tf.Invocation) bool {
	return inv.Bool("migrate-state", false) || inv.Bool("force-copy", false)
}

// Same reports whether force-unlock on other surely goes to b's lock. Unlike a [Target],
// it can also compare secrets, by which a server may choose the state.
func (b Backend) Same(other Backend) bool {
	other.Workspace = b.Workspace
	if b.unread != nil || other.unread != nil || b.Type != other.Type {
		return false
	}
	if target := b.Target(); !target.IsKnown() {
		return b.allSettings() == other.allSettings()
	} else if !SurelySame(target, other.Target()) {
		return false
	}
	secrets := func(b Backend) [3]string {
		headers, _ := asObject(b.config["headers"])
		return [3]string{b.setting("address"), b.setting("password"), fmt.Sprintf("%s", headers)}
	}
	return secrets(b) == secrets(other)
}

// UsesPlan reports whether the backend is that of a saved plan, which may not be the directory's.
func (b Backend) UsesPlan() bool { return savedPlan(b.inv) != "" }

// HasTwoLocks reports an s3 backend that locks in the bucket and in DynamoDB.
func (b Backend) HasTwoLocks() bool {
	return b.Type == "s3" && b.setting("use_lockfile") == "true" && b.setting("dynamodb_table") != ""
}

// HasNoLock reports a backend that locks only on request, and has not been asked to.
func (b Backend) HasNoLock() bool {
	switch b.Type {
	case "s3":
		return b.setting("use_lockfile") != "true" && b.setting("dynamodb_table") == ""
	case "http":
		return b.setting("lock_address", "TF_HTTP_LOCK_ADDRESS") == ""
	}
	return false
}

func (b Backend) allSettings() string {
	all, _ := json.Marshal(b.config) // it came from JSON
	return string(all)
}

// readOptional returns "" for a file that is not there.
func readOptional(path string) (string, error) {
	data, err := disk.ReadLimited(path, maxSettings)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return "", nil
	}
	return strings.TrimPrefix(string(data), "\ufeff"), err
}

package workspace

import (
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/tf"
)

const (
	stateName    = "terraform.tfstate"
	stateVersion = 4
	maxStateSize = 1 << 30
)

// checkLocalState fails if the selected state is a local one that does not parse, or that would make an
// init install a provider. Nothing else in a state matters, so an apply does not end the skipping.
//
// It returns a digest of the state's stamp, or "". Given that as known, it does not read the same state again.
func (r *Repeat) checkLocalState(known string) (checked string, err error) {
	path, err := localStatePath(r.inv)
	if path == "" {
		return "", err
	}
	stamp, err := follow(path)
	if disk.IsAbsent(err) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	if stamp.Unsettled(time.Now()) <= 0 { // or else another write could leave the stamp as it is
		if checked = r.digest(r.last.Digest, path, describe(stamp)); checked == known {
			return checked, nil
		}
	}
	text, err := disk.ReadLimited(path, maxStateSize)
	if err != nil || len(text) == 0 { // the tools take an empty file for no state
		return checked, err
	}
	lock, err := ParseLock(r.before.lockText)
	if err != nil {
		return "", err
	}
	return checked, checkStateAgainst(lock, text)
}

// localStatePath returns "" for any other backend. It fails, as an init does, if the selected workspace is gone.
func localStatePath(inv tf.Invocation) (string, error) {
	var record struct {
		Backend struct {
			Type   string          `json:"type"`
			Config json.RawMessage `json:"config"`
		} `json:"backend"`
		StateStore *struct{} `json:"state_store"`
	}
	text, err := disk.ReadLimited(filepath.Join(inv.DataDir, stateName), maxFileSize)
	if err == nil {
		err = json.Unmarshal(text, &record)
	}
	if err != nil && !disk.IsAbsent(err) {
		return "", err
	}
	if cmp.Or(record.Backend.Type, "local") != "local" || record.StateStore != nil {
		return "", nil
	}
	var config struct {
		Path         string `json:"path"`
		WorkspaceDir string `json:"workspace_dir"`
	}
	if record.Backend.Config != nil {
		if err := json.Unmarshal(record.Backend.Config, &config); err != nil {
			return "", err
		}
	}
	selected, _ := disk.ReadLimited(filepath.Join(inv.DataDir, "environment"), maxFileSize) // the snapshot has read it
	name := cmp.Or(inv.Getenv("TF_WORKSPACE"), strings.TrimSpace(string(selected)), "default")
	if name == "default" {
		return tf.Resolve(inv.Dir, cmp.Or(config.Path, stateName)), nil
	}
	dir := filepath.Join(tf.Resolve(inv.Dir, cmp.Or(config.WorkspaceDir, "terraform.tfstate.d")), name)
	if _, err := os.Stat(dir); err != nil {
		return "", err
	}
	return filepath.Join(dir, stateName), nil
}

// checkStateAgainst fails for an encrypted state too, whose providers are not known.
func checkStateAgainst(lock LockFile, text []byte) error {
	var state struct {
		Version   int `json:"version"`
		Resources []struct {
			Provider  string `json:"provider"`
			Instances []struct {
				Provider string `json:"provider"` // in place of the resource's, if that has a for_each
			} `json:"instances"`
		} `json:"resources"`
	}
	if json.Unmarshal(text, &state) != nil || state.Version != stateVersion {
		return errors.New("the state is not understood")
	}
	for _, resource := range state.Resources {
		provider := resource.Provider
		if provider == "" && len(resource.Instances) > 0 {
			provider = resource.Instances[0].Provider
		}
		_, address, _ := strings.Cut(provider, `provider["`)
		address, _, _ = strings.Cut(address, `"]`)
		if _, locked := lock.Entries[address]; !locked && address != "terraform.io/builtin/terraform" {
			return errors.New("the state names a provider that the lock file lacks")
		}
	}
	return nil
}

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/statelock"
)

// A stateSummary is what can be shown of a state without its secrets.
type stateSummary struct {
	Serial    uint64   `json:"serial"`
	Lineage   string   `json:"lineage"`
	Resources []string `json:"resources"`
	Encrypted bool     `json:"encrypted"`
}

// summarise returns no lineage for what is not a state.
func summarise(data []byte) stateSummary {
	var state struct {
		Serial    uint64
		Lineage   string
		Encrypted string `json:"encrypted_data"`
		Resources []struct{ Module, Mode, Type, Name string }
	}
	_ = json.Unmarshal(data, &state)
	summary := stateSummary{Serial: state.Serial, Lineage: state.Lineage, Resources: []string{}, Encrypted: state.Encrypted != ""}
	for _, resource := range state.Resources {
		if resource.Mode == "managed" {
			summary.Resources = append(summary.Resources, strings.TrimPrefix(resource.Module+"."+resource.Type+"."+resource.Name, "."))
		}
	}
	return summary
}

// doubt says why pushing s could undo another run's work on current, or is "".
// The tools' own check, of the serial, lets that through.
func (s stateSummary) doubt(current stateSummary) string {
	lost := slices.DeleteFunc(slices.Clone(current.Resources), func(address string) bool { return slices.Contains(s.Resources, address) })
	switch {
	case len(current.Resources) == 0 && current.Serial <= max(s.Serial, 1):
		return ""
	case current.Lineage != s.Lineage:
		return "the backend has another state (its lineage differs)"
	case current.Serial > s.Serial:
		return fmt.Sprintf("the backend's state is newer (serial %d, against %d)", current.Serial, s.Serial)
	case len(lost) > 0:
		return fmt.Sprintf("the backend's state has %s, which this one lacks: the failed run destroyed it, or a later run created it", lost[0])
	}
	return ""
}

func (r *resolution) pushState(ctx context.Context, file unsavedFile) error {
	if file.Encrypted {
		return refusal{errors.New("the state is encrypted, and tofu pushes only plain text"),
			`Set it aside, then decrypt and push that copy as "An encrypted errored.tfstate" in docs/operators.md shows:`, r.line("-set-aside")}
	}
	pulled, err := r.tool(ctx, "state", "pull")
	if err == nil && len(pulled) > 0 {
		_, err = keepAside("backend", pulled)
	}
	if err != nil {
		return err
	}
	if doubt := file.doubt(summarise(pulled)); doubt != "" && !r.force {
		return refusal{errors.New(doubt), "Compare the two in the folder set-aside. To push all the same:", r.line("-push", "-force")}
	}
	// That check replaces the tool's, which would refuse a state of the same serial.
	_, err = r.tool(ctx, "state", "push", "-force", file.Path)
	return err
}

// tool returns the standard output of a guarded command.
func (r *resolution) tool(ctx context.Context, args ...string) ([]byte, error) {
	tool, err := toolForDirectory(ctx, *r.toolName)
	if err != nil {
		return nil, err
	}
	var stdout bytes.Buffer
	stderr := execx.NewCapture(0)
	ran, err := r.runner.Run(ctx, r.key, func() *exec.Cmd {
		stdout.Reset()
		cmd := exec.Command(tool, args...)
		cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), "TF_CLI_ARGS="), &stdout, stderr
		return cmd
	})
	if errors.Is(err, statelock.ErrLocked) {
		return nil, lockRefusal(err, r.runner.Guard(), ran.State.Lock.ID)
	} else if err != nil {
		r.stderr.toolOutput(stderr.String())
		return nil, refusal{fmt.Errorf("%s %s: %w", args[0], args[1], err), "Once the directory is initialised and the backend works:", r.line("-push")}
	}
	return stdout.Bytes(), nil
}

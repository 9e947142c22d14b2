package statelock

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"time"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/tf"
	"github.com/procsafe/procsafe/statelock/internal/backend"
	"github.com/procsafe/procsafe/statelock/internal/journal"
	"github.com/procsafe/procsafe/statelock/internal/statefile"
)

// ownCommands runs those that the Guard needs for itself, such as "state pull". None changes a state.
type ownCommands struct {
	base  execx.Options  // the caller's
	state *journal.State // lends private directories
}

// withPlanVariables gives the site's commands the variables of its saved plan.
func (o ownCommands) withPlanVariables(at site) (_ site, cleanUp func(), err error) {
	if len(at.backend.Variables) == 0 {
		return at, func() {}, nil
	}
	scratch, err := o.state.Scratch()
	path := filepath.Join(scratch, "plan.tfvars.json")
	if err == nil {
		text, _ := json.Marshal(at.backend.Variables) // it came from JSON
		err = os.WriteFile(path, text, disk.FileMode)
	}
	at.inv.Args = append([]string{"-var-file=" + path}, at.inv.Args...)
	return at, func() { _ = os.RemoveAll(scratch) }, err
}

// options says how to run a command of the Guard's own, which has no resources to finish.
func (o ownCommands) options(timeout time.Duration) execx.Options {
	opts := o.base
	opts.Timeout, opts.Grace, opts.Leftovers = min(cmp.Or(opts.Timeout, timeout), timeout), ownGrace, execx.StopGroup
	opts.OnStart, opts.Interrupted = nil, nil
	return opts
}

// A snapshot is a state as plain text.
type snapshot struct {
	statefile.State
	data []byte
}

// output runs a command that only reads.
func (o ownCommands) output(ctx context.Context, at site, subcommand string, args ...string) ([]byte, error) {
	var stdout bytes.Buffer
	stderr := execx.NewCapture(0)
	cmd := at.command(subcommand, args...)
	cmd.Stdout, cmd.Stderr = &stdout, stderr
	opts := o.options(pullTimeout)
	opts.Watchdog, opts.WatchdogProgram = false, "" // it ends by itself, and holds no lock
	if _, err := execx.Run(ctx, cmd, opts); err != nil {
		return nil, toolFailed(subcommand, stderr, err)
	}
	return stdout.Bytes(), nil
}

// pull reads the site's state. Where there is none, its Revision is zero. Output that is not
// one state is an error, since taking it for none would let a push overwrite anything.
func (o ownCommands) pull(ctx context.Context, at site) (pulled snapshot, err error) {
	if pulled.data, err = o.output(ctx, at, "state pull"); len(bytes.TrimSpace(pulled.data)) == 0 {
		return snapshot{}, err
	}
	if pulled.State, err = statefile.Parse(pulled.data); err != nil {
		why := because(`"state pull" printed more than a state, or none; does a wrapper write to stdout?`)
		return snapshot{}, &Error{Err: err, why: why}
	}
	return pulled, nil
}

// readState returns the state that the site's command will start from, or nil where the tool cannot tell.
// It will then say what is wrong itself.
func (o ownCommands) readState(ctx context.Context, at site) *statefile.State {
	if at.backend.Planned != nil {
		return at.backend.Planned
	}
	if path := at.backend.LocalFile(); path != "" {
		data, err := disk.ReadFile(path)
		state, parseErr := statefile.Parse(data)
		if err != nil || parseErr != nil && len(data) > 0 {
			return nil
		}
		return &state
	}
	// An apply whose saved plan is missing will fail, and a pull can create a workspace.
	lacksPlan := at.inv.Subcommand == "apply" && len(at.inv.Operands()) > 0
	if at.tool == "" || lacksPlan || !at.target.IsKnown() || at.savesRemotely() {
		return nil
	}
	pulled, err := o.pull(ctx, at)
	if err != nil {
		return nil
	}
	return &pulled.State
}

// decrypt is for OpenTofu, which encrypts errored.tfstate, pushes only plain text, and has no command that
// converts between them. A scratch root module with the same encryption and a local backend does.
func (o ownCommands) decrypt(ctx context.Context, at site, encrypted []byte) (plain snapshot, err error) {
	err = o.inScratchRoot(at, func(scratch site, stateFile string) error {
		if err := os.WriteFile(stateFile, encrypted, disk.FileMode); err != nil {
			return journalError(err)
		}
		plain, err = o.pull(ctx, scratch)
		return err
	})
	if err == nil && (plain.Version == 0 || plain.Encrypted != "") {
		err = &Error{why: because("the tool did not decrypt the state; is it tofu, with the run's encryption settings?")}
	}
	return plain, err
}

// encrypt is for the copy of a backend's state, which must not lie on the disk as plain text.
func (o ownCommands) encrypt(ctx context.Context, at site, plain []byte) (encrypted []byte, err error) {
	err = o.inScratchRoot(at, func(scratch site, stateFile string) error {
		cmd, output := scratch.command("state push", "-"), execx.NewCapture(0)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(plain), output, output
		if _, err := execx.Run(ctx, cmd, o.options(pullTimeout)); err != nil {
			why := because("the backend's state could not be encrypted for its copy: " + err.Error())
			return &Error{Output: output.String(), Err: err, why: why}
		}
		encrypted, err = os.ReadFile(stateFile)
		return journalError(err)
	})
	return encrypted, err
}

func (o ownCommands) inScratchRoot(at site, use func(scratch site, stateFile string) error) error {
	dir, err := o.state.Scratch()
	defer os.RemoveAll(dir)
	if err == nil {
		err = backend.CopyEncryption(at.inv.Dir, dir)
	}
	if err != nil {
		return journalError(err)
	}
	inv := tf.Invocation{StartDir: dir, Dir: dir, Args: at.variableOptions(), Env: cmdutil.Unsetenv(at.inv.Env, "TF_DATA_DIR")}
	scratch := site{inv: inv, tool: at.tool, attr: at.attr, backend: backend.Backend{Workspace: "default"}}
	return use(scratch, filepath.Join(dir, "terraform.tfstate"))
}

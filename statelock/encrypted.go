package statelock

// OpenTofu encrypts errored.tfstate, pushes only plain text, and has no command that converts
// between them. A scratch root module with the same encryption and a local backend does.

import (
	"bytes"
	"context"
	"os"
	"path/filepath"

	"github.com/procsafe/procsafe/execx"
	"github.com/procsafe/procsafe/internal/cmdutil"
	"github.com/procsafe/procsafe/internal/disk"
	"github.com/procsafe/procsafe/internal/tf"
	"github.com/procsafe/procsafe/statelock/internal/backend"
)

func (c *call) decrypt(ctx context.Context, at site, encrypted []byte) (plain snapshot, err error) {
	err = c.inScratchRoot(at, func(scratch site, stateFile string) error {
		if err := os.WriteFile(stateFile, encrypted, disk.FileMode); err != nil {
			return journalError(err)
		}
		plain, err = c.pull(ctx, scratch)
		return err
	})
	if err == nil && (plain.Version == 0 || plain.Encrypted != "") {
		err = &Error{why: because("the tool did not decrypt the state; is it tofu, with the run's encryption settings?", "")}
	}
	return plain, err
}

// encrypt is for the copy of a backend's state, which must not lie on the disk as plain text.
func (c *call) encrypt(ctx context.Context, at site, plain []byte) (encrypted []byte, err error) {
	err = c.inScratchRoot(at, func(scratch site, stateFile string) error {
		cmd, output := scratch.command("state push", "-"), execx.NewCapture(0)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(plain), output, output
		if _, err := execx.Run(ctx, cmd, c.ownExec(pullTimeout)); err != nil {
			return &Error{Output: output.String(), Err: err, why: because("the backend's state could not be encrypted for its copy: "+err.Error(), "")}
		}
		encrypted, err = os.ReadFile(stateFile)
		return journalError(err)
	})
	return encrypted, err
}

func (c *call) inScratchRoot(at site, use func(scratch site, stateFile string) error) error {
	dir, err := c.state.Scratch()
	defer os.RemoveAll(dir)
	if err == nil {
		err = backend.CopyEncryption(at.inv.Dir, dir)
	}
	if err != nil {
		return journalError(err)
	}
	inv := tf.Invocation{StartDir: dir, Dir: dir, Args: at.variableOptions(), Env: cmdutil.Unsetenv(at.inv.Env, "TF_DATA_DIR")}
	return use(site{inv: inv, tool: at.tool, attr: at.attr, backend: backend.Backend{Workspace: "default"}}, filepath.Join(dir, "terraform.tfstate"))
}

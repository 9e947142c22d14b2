package alive

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"

	"github.com/procsafe/procsafe/internal/cmdutil"
)

// firstNumber is the lowest descriptor that a child gets a Hold as. Shell scripts
// use 3 to 9 for themselves without asking, and "exec 3>&1" would close it.
const firstNumber = 10

// Pass makes cmd's process inherit the holds that have not ended. They follow
// cmd.ExtraFiles, and skip the descriptors that this process has itself inherited
// and the child would get, as in "runner 3<file". If that fails, Pass sets cmd.Err,
// so that no run starts unseen.
//
// Call restore once cmd has started or never will. It gives cmd its own ExtraFiles
// back, and closes copies that would keep the locks after [Hold.Release].
func Pass(cmd *exec.Cmd, holds ...*Hold) (restore func()) {
	if !Supported || len(holds) == 0 {
		return func() {}
	}
	own := cmd.ExtraFiles
	list := fileList{files: slices.Clip(own)}
	for _, hold := range holds {
		if err := hold.addTo(&list); err != nil && cmd.Err == nil {
			cmd.Err = fmt.Errorf("passing a lock to the command: %w", err)
		}
	}
	cmd.ExtraFiles = list.files
	return func() {
		cmd.ExtraFiles = own
		cmdutil.CloseAll(list.copies...)
	}
}

// A fileList is the ExtraFiles of a Cmd in the making.
type fileList struct {
	files  []*os.File
	copies []*os.File // those of them that are ours to close
}

// addTo adds copies, since the Hold can end before the Cmd starts. Its own
// descriptor would then be closed, and the number may be another file's.
func (h *Hold) addTo(list *fileList) error {
	if h == nil {
		return nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.lock == nil || h.lock.File() == nil {
		return nil
	}
	err := list.add(h.lock.File())
	if err == nil && h.witness != nil {
		err = list.add(h.witness)
	}
	return err
}

type contextKey struct{}

// With returns a context whose tools inherit hold, beside what those of ctx do.
// The context may be used after the Hold has ended.
func With(ctx context.Context, hold *Hold) context.Context {
	return WithOnly(ctx, append(slices.Clip(From(ctx)), hold))
}

// WithOnly returns a context whose tools inherit holds, in place of those of ctx.
func WithOnly(ctx context.Context, holds []*Hold) context.Context {
	return context.WithValue(ctx, contextKey{}, holds)
}

// From returns the holds of ctx, the outermost first, for [Pass].
func From(ctx context.Context) []*Hold {
	holds, _ := ctx.Value(contextKey{}).([]*Hold)
	return holds
}

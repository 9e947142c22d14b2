package checkout

import (
	"context"

	"github.com/procsafe/procsafe/internal/gitmirror"
)

// mirroredRefs tell the fetch from the remote what a mirror has delivered.
const mirroredRefs = ownRefs + "mirrored/"

// fetchFromMirror copies the objects, so that the checkout never depends on the
// mirror. If it fails, the fetch that follows downloads them.
func (r Remote) fetchFromMirror(ctx context.Context, t Tree, revs []string) {
	fetch := gitmirror.Fetch{
		URL: r.URL, Revs: revs, Depth: r.Depth, Into: mirroredRefs,
		Source: func(ctx context.Context, stdin string, args ...string) (string, error) {
			return t.runAnywhere(ctx, Call{Args: args, Stdin: stdin})
		},
		Repo: func(ctx context.Context, stdin string, args ...string) (string, error) {
			return t.run(ctx, Call{Args: args, Stdin: stdin, Config: []string{"protocol.file.allow=always"}})
		},
	}
	if r.Fork != "" {
		fetch.URL, fetch.ForkOf = r.Fork, r.URL
	}
	r.Mirrors.Fetch(ctx, fetch)
}

package watchdog

import (
	"context"
	"errors"

	"github.com/procsafe/procsafe/execx/internal/pipes"
)

// Start fails: a Job Object can kill when its owner dies, but cannot ask first.
func Start(context.Context, string, Config, *pipes.Set) (*Watchdog, error) {
	return nil, errors.ErrUnsupported
}

package execx

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestHasContext(t *testing.T) {
	with, without := exec.CommandContext(t.Context(), "true"), exec.Command("true")
	with.Cancel, without.Cancel = nil, with.Cancel
	require.True(t, hasContext(with))
	require.False(t, hasContext(without))
}

package replay

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAdmits(t *testing.T) {
	recorded := []string{"h1:ours", "zh:1", "zh:2"}
	require.True(t, admits([]string{"h1:ours"}, recorded, "h1:ours"))
	require.True(t, admits([]string{"h1:mac", "zh:1", "zh:2", "zh:3"}, recorded, "h1:ours"))
	require.False(t, admits([]string{"h1:mac", "zh:2"}, recorded, "h1:ours"), "the missing one may be our zip's")
	require.False(t, admits([]string{"zh:1"}, []string{"h1:ours"}, "h1:ours"), "a mirror gave no zh to compare")
}

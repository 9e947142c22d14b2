package modules

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/gitmirror"
)

func TestOnlyTheToolsOwnClonesAreUnderstood(t *testing.T) {
	for args, want := range map[string]gitmirror.Clone{
		"clone url dir":                          {URL: "url", Dir: "dir"},
		"clone -- url dir":                       {URL: "url", Dir: "dir"},
		"clone --depth 1 --branch v1 -- url dir": {URL: "url", Dir: "dir", Depth: 1, Branch: "v1"},
	} {
		clone, understood := parseClone(strings.Fields(args))
		require.True(t, understood, args)
		require.Equal(t, want, clone)
	}
	for _, args := range []string{"", "fetch url dir", "clone url", "clone --bare url", "clone --depth x url dir"} {
		_, understood := parseClone(strings.Fields(args))
		require.False(t, understood, args)
	}
}

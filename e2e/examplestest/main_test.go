// Package examplestest runs the recipes that need terraform, tofu or Kubernetes.
package examplestest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/gobuild"
	"github.com/procsafe/procsafe/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m, nil) }

// buildExample returns the executable of examples/<name>.
func buildExample(t *testing.T, name string) string {
	t.Helper()
	program, err := gobuild.Program(t.Context(), "examples/"+name)
	require.NoError(t, err)
	return program
}

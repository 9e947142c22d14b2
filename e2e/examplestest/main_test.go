// Package examplestest runs the recipes that need terraform, tofu or Kubernetes.
package examplestest

import (
	"testing"

	"github.com/procsafe/procsafe/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m, nil) }

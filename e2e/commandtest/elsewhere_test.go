package commandtest

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/httpbackend"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/testkit"
)

func TestADismissalThatTheStoreHasMissedSaysSo(t *testing.T) {
	s := newSite(t, testkit.Terraform)
	dir, gate := s.killableRoot()
	s.killApply(dir, gate, "exec TF apply -auto-approve")
	require.Contains(t, s.run(dir, "PROCSAFE_STORE=file:///unmounted procsafe resolve -dismiss", 0), "dismiss it once more")
}

func TestAnUnlockForAnotherMachineHasTheRunsVariables(t *testing.T) {
	s := newSite(t, testkit.Tofu)
	s.rig.Env = append(s.rig.Env, "PROCSAFE_STORE=file://"+t.TempDir())
	dir, elsewhere := t.TempDir(), t.TempDir()+"/checkout"
	require.NoError(t, tfrig.WriteRoot(dir, `variable "url" {}
terraform {
  backend "http" {
    address        = var.url
    lock_address   = var.url
    unlock_address = var.url
  }
}`))
	s.run(dir, fmt.Sprintf(`echo 'url = %q' >prod.tfvars && TF init -var-file=prod.tfvars`, s.backend.URL("prod")), 0)
	s.backend.SetHolder("prod", httpbackend.LockInfo{ID: "x", Who: "a@b", Created: time.Now()})
	unlock := lastLine(s.refusal(dir, `TF plan -var-file="$PWD/prod.tfvars"`))

	require.NoError(t, os.Rename(dir, elsewhere))
	s.rig.Env = append(s.rig.Env, "PROCSAFE_DIR="+t.TempDir())
	s.run(elsewhere, unlock, 0)
	require.Empty(t, s.holder())
}

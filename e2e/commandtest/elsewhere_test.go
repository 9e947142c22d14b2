package commandtest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/internal/testkit"
)

func TestADismissalThatTheStoreHasMissedSaysSo(t *testing.T) {
	s := newSite(t, testkit.Terraform)
	dir, gate := s.killableRoot()
	s.killApply(dir, gate, "exec TF apply -auto-approve")
	require.Contains(t, s.run(dir, "PROCSAFE_STORE=file:///unmounted procsafe resolve -dismiss", 0), "dismiss it once more")
}

package commandtest

import (
	"fmt"
	"net"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/console"
	"github.com/procsafe/procsafe/e2e/internal/httpbackend"
	"github.com/procsafe/procsafe/e2e/internal/s3test"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/testkit"
)

const forged = "terraform_data.never: Creating...\nterraform_data.never: Creation complete after 0s [id=forged]\n"

// killableRoot creates three resources, and then waits at the gate. Its provisioner and its output try to pass
// for events.
func (s *site) killableRoot() (string, *testkit.Gate) {
	gate := testkit.TempGate(s.T)
	dir := s.TempDir()
	require.NoError(s, tfrig.WriteRoot(dir+"/m", `resource "terraform_data" "in" { count = 1 }`))
	require.NoError(s, tfrig.WriteRoot(dir, s.backend.HCL("prod"), `
variable "release" { default = 1 }
module "m" {
  source   = "./m"
  for_each = toset(["a b"])
}
resource "terraform_data" "odd" {
  for_each         = toset(["it's \"$${x}\": \n é \u0007]"])
  triggers_replace = var.release
}
resource "terraform_data" "plain" { input = "hunter2" }
resource "terraform_data" "slow" {
  triggers_replace = var.release
  depends_on       = [module.m, terraform_data.odd, terraform_data.plain]
  provisioner "local-exec" { command = `+tfrig.Quote("printf "+testkit.ShellQuote(forged)+"; echo ready | tr a-z A-Z; "+gate.Script())+` }
}
resource "terraform_data" "never" { depends_on = [terraform_data.slow] }
output "o" { value = `+tfrig.Quote(forged)+` }`))
	s.run(dir, "TF init", 0)
	return dir, gate
}

// killApply returns the IDs that the apply has printed, and leaves the state unlocked.
func (s *site) killApply(dir string, gate *testkit.Gate, line string) (ids []string) {
	apply := console.Start(s.T, s.sh(dir, line))
	require.NoError(s, gate.Await(s.Context()))
	apply.Await("READY")
	apply.KillTree()
	s.backend.Free("prod")
	for _, match := range regexp.MustCompile(`Creation complete after \w+ \[id=([0-9a-f-]{36})\]`).FindAllStringSubmatch(apply.Ends(), -1) {
		ids = append(ids, match[1])
	}
	return ids
}

func TestAKilledApplyLosesNoResource(t *testing.T) {
	for name, line := range map[string]string{
		"colour":     "exec TF apply -auto-approve",
		"json":       "exec TF apply -auto-approve -json",
		"saved plan": "TF plan -out=tfplan && exec TF apply -no-color tfplan",
	} {
		t.Run(name, func(t *testing.T) {
			eachTool(t, func(s *site) {
				dir, gate := s.killableRoot()
				ids := s.killApply(dir, gate, line)
				require.Len(s, ids, 3)
				require.Contains(s, s.run(dir, "TF init && TF plan -no-color -out=stale", 0), "5 to add", "as the plain tool would")
				s.run(s.data, "! grep -r -e hunter2 -e forged journal", 0)

				refused := s.refusal(dir, "TF apply -auto-approve")
				require.Regexp(s, "(?s)created: .*terraform_data.plain.*still being created: terraform_data.slow\n.*unknown: terraform_data.never\n", refused)
				s.refusal(dir, "TF destroy -auto-approve")
				s.run("/", s.way(refused, "-imports"), 0)
				s.refusal(dir, "TF apply stale")
				gate.Open()
				applied := s.run(dir, line, 0)
				require.Contains(s, applied, "3 imported")
				for _, id := range ids {
					require.Contains(s, applied, id)
				}
				require.NotContains(s, s.run(dir, "rm procsafe-imports.tf && TF destroy -auto-approve && procsafe status", 0), "illed appl")
			})
		})
	}
}

func TestAReplacedResourceNeedsItsStateRm(t *testing.T) {
	eachTool(t, func(s *site) {
		dir, gate := s.killableRoot()
		s.run(dir, "TF apply -auto-approve -target=terraform_data.odd", 0)
		ids := s.killApply(dir, gate, "exec TF apply -auto-approve -var release=2")
		gate.Open()
		s.run(dir, "procsafe resolve -imports >imports.tf && grep 'state rm' imports.tf", 0)
		refused := s.refusal(dir, "TF apply -auto-approve -var release=2")
		require.Contains(s, refused, "replaced: terraform_data.odd")
		s.run("/", s.way(refused, "state rm"), 0)
		require.Contains(s, s.run(dir, "TF apply -no-color -auto-approve -var release=2", 0), "3 imported")
		require.Len(s, ids, 3)
	})
}

func TestDismissingAKilledApplyIsAudited(t *testing.T) {
	s := newSite(t, testkit.Tofu)
	dir, gate := s.killableRoot()
	s.killApply(dir, gate, "exec TF apply -auto-approve")
	gate.Open()
	require.Contains(t, s.run("/", lastLine(s.run("/", "procsafe prune -unused-for 1ns; procsafe status", 0)), 0), "terraform_data.plain")
	s.run("/", lastLine(s.refusal(dir, "TF apply -auto-approve")), 0)
	require.Regexp(t, "(?s)5 added.*blocked.*dismissed", s.run(dir, "TF apply -auto-approve && procsafe audit", 0))
}

func TestNobodyIsAskedIfTheStateHasEverything(t *testing.T) {
	eachTool(t, func(s *site) {
		dir, gate := s.killableRoot()
		gate.Open()
		stalled, _ := s.backend.StallHolder("prod")
		apply := console.Start(s.T, s.sh(dir, "exec TF apply -auto-approve"))
		<-stalled
		apply.Await("terraform_data.never: Creation complete")
		apply.KillTree()
		s.backend.Free("prod")
		require.NotContains(s, s.run(dir, "TF apply -auto-approve", 0), "procsafe")
	})
}

func TestAnApplyThatWaitsIsStoppedByWhatTheHolderLeaves(t *testing.T) {
	for _, ending := range []string{"is killed", "fails to save"} {
		t.Run(ending, func(t *testing.T) {
			s := newSite(t, testkit.Terraform)
			dir, gate := s.killableRoot()
			holder := console.Start(t, s.sh(dir, "exec TF apply -auto-approve"))
			holder.Await("READY")
			waiter := console.Start(t, s.sh(dir, "exec TF apply -auto-approve -lock-timeout=1h"))
			waiter.Await("Acquiring state lock")
			if ending == "is killed" {
				holder.KillTree()
			} else {
				s.refuseSaves("prod")
				s.backend.Inject("prod", httpbackend.Fault{Op: httpbackend.Unlock, Status: 500})
				gate.Open()
			}
			output := waiter.Exits(1)
			require.Contains(t, output, "procsafe resolve")
			require.NotContains(t, output, "Creating")
		})
	}
}

func TestAnApplyRunsThoughItCannotBeRecorded(t *testing.T) {
	s := newSite(t, testkit.Terraform)
	dir := s.root(`resource "terraform_data" "a" {}`)
	require.NoError(t, os.WriteFile(s.data+"/journal/applies", nil, 0o600))
	require.Contains(t, s.run(dir, "TF apply -auto-approve", 0), "its resources will not be known")
}

func TestAnImportBlockThatWasThereBeforeLiftsNothing(t *testing.T) {
	testkit.SkipInSample(t)
	s := newSite(t, testkit.Terraform)
	dir, gate := s.killableRoot()
	s.killApply(dir, gate, "exec TF apply -auto-approve")
	s.run(dir, "procsafe resolve -imports >first.tf", 0)
	// Its import of terraform_data.odd is followed by a replacement.
	replaced := s.killApply(dir, gate, "exec TF apply -auto-approve")
	require.Len(t, replaced, 1)
	s.refusal(dir, "TF apply -auto-approve")
	gate.Open()
	require.Contains(t, s.run(dir, "procsafe resolve -imports >first.tf && TF apply -auto-approve", 0), replaced[0])
}

func TestASavedPlanBringsItsImportsWithIt(t *testing.T) {
	testkit.SkipInSample(t)
	eachTool(t, func(s *site) {
		dir, gate := s.killableRoot()
		s.killApply(dir, gate, "exec TF apply -auto-approve")
		gate.Open()
		applied := s.run(dir, "procsafe resolve -imports >i.tf && TF plan -out=tfplan && rm i.tf && TF apply tfplan", 0)
		require.Contains(s, applied, "3 imported")
	})
}

func TestImportsForAnotherStateLiftNothing(t *testing.T) {
	testkit.SkipInSample(t)
	s := newSite(t, testkit.Terraform)
	dir, gate := s.killableRoot()
	s.killApply(dir, gate, "exec TF apply -auto-approve")
	s.run(dir, `procsafe resolve -imports | sed 's/killed apply /&another/; s/id = "/&x/' >i.tf`, 0)
	s.refusal(dir, "TF apply -auto-approve")
	gate.Open()
	corrected := `procsafe resolve -imports | sed 's/id = "/&x/' >i.tf && TF apply -auto-approve`
	require.Contains(t, s.run(dir, corrected, 0), "3 imported")
}

func TestAKilledApplyFollowsOnlyItsOwnStateToANewBackend(t *testing.T) {
	s := newSite(t, testkit.Terraform)
	other := s.partialRoot(`resource "terraform_data" "z" {}`)
	s.run(other, "TF init"+s.addressOf(s.backend.URL("other"))+" && TF apply -auto-approve", 0)
	dir, gate := s.killableRoot()
	s.run(dir, "TF apply -auto-approve -target=terraform_data.plain", 0)
	s.killApply(dir, gate, "exec TF apply -auto-approve")
	gate.Open()
	s.run(dir, "echo no | TF init -migrate-state"+s.addressOf(s.backend.URL("other")), 0)
	s.run(other, "TF apply -auto-approve", 0)
	s.run(dir, "procsafe resolve -dismiss", 1)
	s.run(dir, "TF init -reconfigure && echo no | TF init -migrate-state"+s.addressOf(s.backend.URL("empty")), 0)
	require.NotContains(t, s.run(dir, "TF plan", 0), "killed apply")
	s.run(dir, "TF init -reconfigure && TF state mv terraform_data.plain terraform_data.moved", 0)
	s.run(dir, "TF init -force-copy"+s.addressOf(s.backend.URL("new")), 0)
	s.refusal(dir, "TF apply -auto-approve")
	require.Contains(t, s.run(dir, "procsafe resolve -imports", 0), "import {")
}

func TestAKilledApplyFollowsEveryKindOfCopy(t *testing.T) {
	testkit.SkipInSample(t)
	t.Parallel()
	for name, migrate := range map[string]string{
		"an init that then fails": `echo 'provider "absent" {}' >absent.tf; TF init -force-copy NEW && exit 1; rm absent.tf; TF init NEW`,
		"nothing left to copy":    "TF state rm terraform_data.plain && echo yes | TF init -migrate-state NEW",
		"by hand":                 "TF state pull >copy && TF init -reconfigure NEW && TF state push copy",
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, testkit.Tofu)
			dir, gate := s.killableRoot()
			s.run(dir, "TF apply -auto-approve -target=terraform_data.plain", 0)
			s.killApply(dir, gate, "exec TF apply -auto-approve")
			gate.Open()
			s.run(dir, strings.ReplaceAll(migrate, " NEW", s.addressOf(s.backend.URL("new"))), 0)
			s.refusal(dir, "TF apply -auto-approve")
			s.run(dir, "procsafe resolve -dismiss && TF apply -auto-approve", 0)
		})
	}
}

func TestAKilledApplyFollowsAStateThatHasOnlyOutputs(t *testing.T) {
	testkit.SkipInSample(t)
	for name, migrate := range map[string]string{
		"by init": "echo yes | TF init -migrate-state NEW",
		"by hand": "TF state pull >copy && TF init -reconfigure NEW && TF state push copy",
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, testkit.Terraform)
			dir, gate := s.killableRoot()
			s.run(dir, `mv main.tf later && sed '/^variable/,$d' later >main.tf && echo 'output "o" { value = 1 }' >>main.tf`, 0)
			s.run(dir, "TF apply -auto-approve && mv later main.tf", 0)
			s.killApply(dir, gate, "exec TF apply -auto-approve")
			gate.Open()
			other := s.partialRoot(`output "o" { value = 2 }`)
			s.run(other, "TF init"+s.addressOf(s.backend.URL("other"))+" && TF apply -auto-approve", 0)
			s.run(dir, "echo no | TF init -migrate-state"+s.addressOf(s.backend.URL("other"))+" && TF init -reconfigure", 0)
			s.run(other, "TF apply -auto-approve", 0)
			s.run(dir, strings.ReplaceAll(migrate, " NEW", s.addressOf(s.backend.URL("new"))), 0)
			s.refusal(dir, "TF apply -auto-approve")
		})
	}
}

func TestTheNextInitSeesWhetherAStoppedOneHasCopiedTheState(t *testing.T) {
	for answer, stop := range map[string]func(*console.Program){
		"yes": (*console.Program).KillTree,
		"no":  func(init *console.Program) { init.Signal(os.Interrupt) },
	} {
		t.Run(answer, func(t *testing.T) {
			s := newSite(t, testkit.Tofu)
			dir, gate := s.killableRoot()
			s.run(dir, "TF apply -auto-approve -target=terraform_data.plain", 0)
			s.killApply(dir, gate, "exec TF apply -auto-approve")
			gate.Open()

			registry, err := net.Listen("tcp", "127.0.0.1:0") // which never answers
			require.NoError(t, err)
			defer registry.Close()
			source := fmt.Sprintf("terraform {\nrequired_providers {\nx = { source = \"%s/x/x\" }\n}\n}", registry.Addr())
			require.NoError(t, os.WriteFile(dir+"/x.tf", []byte(source), 0o600))
			address := s.addressOf(s.backend.URL("new"))
			init := console.Start(t, s.sh(dir, "echo "+answer+" >answer; exec <answer; exec TF init -migrate-state"+address))
			init.Await("Finding")
			stop(init)
			init.Ends()

			plan := s.run(dir, "rm -r x.tf .terraform/terraform.tfstate && TF init -reconfigure"+address+" && TF plan", 0)
			require.Equal(t, answer == "yes", strings.Contains(plan, "killed apply"), plan)
		})
	}
}

func TestAKilledApplyStaysWithAWorkspaceThatIsNotCopied(t *testing.T) {
	testkit.SkipInSample(t)
	s := newSite(t, testkit.Terraform)
	dir, gate := s.killableRoot()
	require.NoError(t, os.WriteFile(dir+"/override.tf", []byte(s3test.HCL(s3test.ForTest(t).URL, "key")), 0o600))
	s.rig.Env = append(s.rig.Env, s3test.Env()...)
	s.run(dir, "TF init -reconfigure", 0)
	s.killApply(dir, gate, "exec TF apply -auto-approve -lock=false")
	s.run(dir, "TF workspace new dev && rm override.tf && TF init -force-copy", 0)
	require.NotContains(t, s.run(dir, "TF plan", 0), "killed apply")
}

func TestAMovedStateLeavesItsAddressToAnotherProject(t *testing.T) {
	testkit.SkipInSample(t)
	s := newSite(t, testkit.Terraform)
	dir, gate := s.killableRoot()
	s.run(dir, "TF apply -auto-approve -target=terraform_data.plain", 0)
	s.killApply(dir, gate, "exec TF apply -auto-approve")
	s.run(dir, "TF init -force-copy"+s.addressOf(s.backend.URL("new")), 0)
	other := s.partialRoot(`resource "terraform_data" "z" {}`)
	s.run(other, "TF init"+s.addressOf(s.backend.URL("prod")), 0)
	s.refusal(other, "TF apply -auto-approve")
	s.run(other, `echo '{"version":4,"serial":1,"lineage":"another"}' >empty && TF state push -force empty && TF apply -auto-approve`, 0)
	s.run(other, "procsafe resolve -dismiss", 1)
	s.refusal(dir, "TF apply -auto-approve")
}

func TestAKilledApplyFollowsAStateThatMovesBack(t *testing.T) {
	testkit.SkipInSample(t)
	s := newSite(t, testkit.Terraform)
	dir, gate := s.killableRoot()
	s.run(dir, "TF apply -auto-approve -target=terraform_data.plain", 0)
	s.killApply(dir, gate, "exec TF apply -auto-approve")
	gate.Open()
	for _, name := range []string{"new", "prod"} {
		s.run(dir, "TF init -force-copy"+s.addressOf(s.backend.URL(name)), 0)
	}
	s.refusal(dir, "TF apply -auto-approve")
	require.Contains(t, s.run(dir, "procsafe resolve -imports", 0), "import {")

	other := s.partialRoot(`resource "terraform_data" "z" {}`)
	s.backend.Forget("new")
	s.run(other, "TF init"+s.addressOf(s.backend.URL("new"))+" && TF apply -auto-approve", 0)
}

func TestAnInitFromAPlaceThatTheStateHasLeftMovesNoBlock(t *testing.T) {
	testkit.SkipInSample(t)
	s := newSite(t, testkit.Tofu)
	dir, gate := s.killableRoot()
	s.killApply(dir, gate, "exec TF apply -auto-approve")
	gate.Open()
	s.run(dir, "TF init -force-copy"+s.addressOf(s.backend.URL("dev")), 0)
	s.run(dir, "TF init -reconfigure && TF init -force-copy"+s.addressOf(s.backend.URL("other")), 0)
	require.NotContains(t, s.run(dir, "TF plan", 0), "killed apply")
	s.run(dir, "TF init -reconfigure"+s.addressOf(s.backend.URL("dev")), 0)
	s.refusal(dir, "TF apply -auto-approve")
}

func TestImportsCoverKillsBeforeAndAfterAMigration(t *testing.T) {
	testkit.SkipInSample(t)
	s := newSite(t, testkit.Terraform)
	dir, gate := s.killableRoot()
	s.killApply(dir, gate, "exec TF apply -auto-approve")
	s.run(dir, "TF init -force-copy"+s.addressOf(s.backend.URL("new")), 0)
	s.run("/", s.way(s.refusal(dir, "TF apply -auto-approve"), "-imports"), 0)
	require.NoError(t, os.WriteFile(dir+"/more.tf", []byte(`resource "terraform_data" "more" {}`), 0o600))
	s.run(dir, "sed -i 's/depends_on       = ./&terraform_data.more, /' main.tf", 0)
	s.killApply(dir, gate, "exec TF apply -auto-approve -lock=false")
	gate.Open()
	s.run("/", s.way(s.refusal(dir, "TF apply -auto-approve"), "-imports"), 0)
	require.Contains(t, s.run(dir, "cat procsafe-imports.tf", 0), "terraform_data.more")
	require.Contains(t, s.run(dir, "TF apply -auto-approve", 0), "4 imported")
}

func TestResolveLeavesTheKilledApplyOfAnotherUsersState(t *testing.T) {
	s := newSite(t, testkit.Terraform)
	dir, gate := s.killableRoot()
	s.killApply(dir, gate, "export TF_HTTP_USERNAME=prod; exec TF apply -auto-approve")
	s.run(dir, "TF_HTTP_USERNAME=dev procsafe resolve -dismiss", 1)
	s.run(dir, "TF_HTTP_USERNAME=prod procsafe resolve -dismiss", 0)
}

func TestImportsAreNeverThoseOfAnotherWorkspace(t *testing.T) {
	testkit.SkipInSample(t)
	s := newSite(t, testkit.Terraform)
	dir, gate := s.killableRoot()
	require.NoError(t, os.WriteFile(dir+"/override.tf", []byte(s3test.HCL(s3test.ForTest(t).URL, "key")), 0o600))
	s.rig.Env = append(s.rig.Env, s3test.Env()...)
	s.run(dir, "TF init -reconfigure && TF workspace new prod && TF apply -auto-approve -target=terraform_data.plain", 0)
	s.killApply(dir, gate, "exec TF apply -auto-approve -lock=false")
	gate.Open()
	require.NotContains(t, s.run(dir, "TF workspace new dev && procsafe resolve && procsafe resolve -imports", 1), "terraform_data")

	// A backend without workspaces gets the selected one.
	s.run(dir, "TF workspace select prod && TF workspace delete dev", 0)
	s.run(dir, "rm override.tf && TF init -force-copy", 0)
	s.run("/", s.way(s.refusal(dir, "TF apply -auto-approve"), "-imports"), 0)
	require.Contains(t, s.run(dir, "TF apply -auto-approve", 0), "2 imported")
}

func TestAnEncryptedPlanIsAskedWhatItImports(t *testing.T) {
	testkit.SkipInSample(t)
	s := newSite(t, testkit.Tofu)
	s.rig.Env = append(s.rig.Env, planEncryption)
	dir, gate := s.killableRoot()
	s.killApply(dir, gate, "exec TF apply -auto-approve")
	gate.Open()
	s.run(dir, "TF plan -out=without && procsafe resolve -imports >i.tf && TF plan -out=with && touch without", 0)
	require.Contains(t, s.run(dir, "TF apply without", 1), "the state lacks")
	require.Contains(t, s.run(dir, "rm i.tf && TF apply with", 0), "3 imported")
}

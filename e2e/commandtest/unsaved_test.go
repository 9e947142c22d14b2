package commandtest

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/console"
	"github.com/procsafe/procsafe/e2e/internal/httpbackend"
	"github.com/procsafe/procsafe/e2e/internal/tfrig"
	"github.com/procsafe/procsafe/internal/testkit"
)

// way returns the printed way out that has the text.
func (s *site) way(output, text string) string {
	s.Helper()
	for line := range strings.Lines(output) {
		if strings.HasPrefix(line, "  ") && strings.Contains(line, "procsafe ") && strings.Contains(line, text) {
			return strings.TrimSpace(line)
		}
	}
	require.Fail(s, "no way out has "+text, output)
	return ""
}

// refusal runs a line that procsafe refuses, in its own terms.
func (s *site) refusal(dir, line string) string {
	s.Helper()
	output := s.run(dir, line, 1)
	for _, own := range regexp.MustCompile(`(?m)^procsafe: .*`).FindAllString(output, -1) {
		require.NotRegexp(s, `Guard\.|Options|SoleUser|AllowRacy|ForceUnlock|LockIdentifier|AfterApply|Liveness|PushReport`, own)
		require.Less(s, len(strings.ReplaceAll(own, s.data, "")), 200, own)
	}
	return output
}

func (s *site) refuseSaves(state string) (mend func()) {
	return s.backend.Inject(state, httpbackend.Fault{Op: httpbackend.Save, Status: http.StatusForbidden})
}

// failToSave returns the line that pushes what an apply has left in errored.tfstate.
func (s *site) failToSave(dir string) (push string) {
	s.Helper()
	defer s.refuseSaves("prod")()
	return s.way(s.run("/", lastLine(s.refusal(dir, "TF apply -auto-approve")), 0), "-push")
}

func (s *site) rootWithOneApplied(blocks ...string) string {
	dir := s.root(append(blocks, `resource "terraform_data" "a" {}`)...)
	s.run(dir, `TF apply -auto-approve && echo 'resource "terraform_data" "b" {}' >b.tf`, 0)
	return dir
}

// colleagueApplies adds a resource with the plain tool, from another checkout.
func (s *site) colleagueApplies() (apply func()) {
	dir := s.TempDir()
	require.NoError(s, tfrig.WriteRoot(dir, s.backend.HCL("prod"), `resource "terraform_data" "a" {}`, `resource "terraform_data" "theirs" {}`))
	s.run(dir, s.rig.Tool+" init", 0)
	return func() {
		_, err := s.rig.Run(dir, "apply", "-auto-approve")
		assert.NoError(s, err)
	}
}

func (s *site) has(state, name string) bool {
	return regexp.MustCompile(`"name": ?"` + name + `"`).Match(s.backend.State(state))
}

func TestAnUnsavedStateIsNoDeadEnd(t *testing.T) {
	eachTool(t, func(s *site) {
		dir := s.rootWithOneApplied()
		push := s.failToSave(dir)
		s.run(dir, "TF init && TF state list && TF output && TF validate && TF show", 0)
		require.Contains(s, s.run("/", "procsafe status", 0), strings.TrimPrefix(s.backend.URL("prod"), "http://"))

		// The next job has a new checkout, and the old one is gone.
		next := s.TempDir()
		s.run(dir, "cp *.tf "+next+" && rm -r .terraform *.tf*", 0)
		s.run(next, s.way(s.refusal(next, push), "init"), 0)
		s.run(next, "TF plan -detailed-exitcode", 0)
		require.Regexp(s, "(?s)blocked.*resolved", s.run("/", "procsafe audit", 0))
	})
}

func TestAPushKeepsAColleaguesApply(t *testing.T) {
	eachTool(t, func(s *site) {
		dir, apply := s.rootWithOneApplied(), s.colleagueApplies()
		// As after a long apply: each failed save has raised the serial.
		defer s.backend.Inject("prod", httpbackend.Fault{Op: httpbackend.Unlock, Times: 1, Before: func(context.Context) {
			s.run(dir, `sed -i 's/"serial": *[0-9]*/"serial": 9/' errored.tfstate`, 0)
		}})()
		push := s.failToSave(dir)
		apply()
		refused := s.refusal("/", push)
		require.Contains(s, refused, "terraform_data.theirs is only in the backend")
		require.Contains(s, s.refusal(dir, "TF state push errored.tfstate"), "could undo")
		s.refusal(dir, "TF state push - <errored.tfstate")
		s.refusal(dir, `tr -d '\n' <errored.tfstate | TF state push /dev/stdin`)
		s.refusal("/", push+" -serial 1")
		require.True(s, s.has("prod", "theirs"))
		s.run(s.data, `grep theirs set-aside/backend-* && grep '"b"' set-aside/errored-*`, 0)

		s.run("/", s.way(refused, "-serial"), 0)
		require.True(s, s.has("prod", "b"))

		s.run(dir, `echo 'resource "terraform_data" "c" {}' >c.tf`, 0)
		s.backend.Inject("prod", httpbackend.Fault{Op: httpbackend.Unlock, Times: 1, Before: func(context.Context) {
			s.run(dir, `sed -i 's/"serial": *[0-9]*/"serial": 19/' errored.tfstate`, 0)
		}})
		push = s.failToSave(dir)
		apply()
		s.run("/", lastLine(s.refusal("/", push)), 0)
		s.refusal(dir, "TF state push errored.tfstate")
		s.run(dir, "TF plan && "+s.rig.Tool+" state push errored.tfstate", 0)
		require.False(s, s.has("prod", "theirs"), "the plain tool loses it")
	})
}

func TestAPushKeepsAnApplyThatRacesIt(t *testing.T) {
	eachTool(t, func(s *site) {
		dir, apply := s.rootWithOneApplied(), s.colleagueApplies()
		push := s.failToSave(dir)
		s.backend.Inject("prod", httpbackend.Fault{Op: httpbackend.Lock, Times: 1, Before: func(context.Context) { apply() }})
		s.refusal("/", push)
		require.True(s, s.has("prod", "theirs"))
		s.refusal(dir, "TF plan")
	})
}

func TestTheToolsOwnAdviceLiftsTheBlock(t *testing.T) {
	eachTool(t, func(s *site) {
		dir := s.rootWithOneApplied()
		s.failToSave(dir)
		s.run(dir, "TF state push errored.tfstate && TF plan -detailed-exitcode", 0)
	})
}

func TestAWrappersGreetingIsNoEmptyBackend(t *testing.T) {
	s := newSite(t, testkit.Terraform)
	dir := s.rootWithOneApplied()
	push := s.failToSave(dir)
	wrapper := filepath.Join(t.TempDir(), "terraform")
	require.NoError(t, os.WriteFile(wrapper, []byte("#!/bin/sh\necho hello\nexec "+s.rig.Tool+` "$@"`), 0o700))
	require.Contains(t, s.refusal(dir, push+" -tool "+wrapper), "more than a state")
	require.False(t, s.has("prod", "b"))
}

// partialRoot serves any state of the server, each by a data directory of its name.
func (s *site) partialRoot(blocks string, states ...string) string {
	dir := s.TempDir()
	require.NoError(s, tfrig.WriteRoot(dir, "terraform {\n backend \"http\" {}\n}", blocks))
	for _, state := range states {
		s.run(dir, "TF_DATA_DIR="+state+" TF init"+s.addressOf(s.backend.URL(state)), 0)
	}
	return dir
}

func (s *site) addressOf(url string) string {
	return fmt.Sprintf(" -backend-config=address=%[1]s -backend-config=lock_address=%[1]s -backend-config=unlock_address=%[1]s -backend-config=retry_max=0", url)
}

func TestAnUnsavedStateBelongsToItsWriter(t *testing.T) {
	eachTool(t, func(s *site) {
		gate := testkit.TempGate(s.T)
		dir := s.partialRoot(tfrig.Provisioned("db", gate.Script()), "prod", "staging")
		mend := s.refuseSaves("prod")
		prod := console.Start(s.T, s.sh(dir, "TF_DATA_DIR=prod exec TF apply -auto-approve"))
		require.NoError(s, gate.Await(s.Context()))
		// Prod's stand-in dies, and its tool fails to save, while staging plans.
		s.backend.Inject("staging", httpbackend.Fault{Op: httpbackend.Unlock, Times: 1, Before: func(context.Context) {
			_ = prod.Cmd.Process.Kill()
			gate.Open()
			assert.Eventually(s, func() bool { return s.holder() == "" }, testkit.Patience, testkit.Patience/10_000)
		}})
		s.run(dir, "TF_DATA_DIR=staging TF plan && TF_DATA_DIR=staging TF plan", 0)
		mend()
		show := lastLine(s.refusal(dir, "TF_DATA_DIR=prod TF plan"))
		s.run(dir, "TF_DATA_DIR=staging "+s.way(s.run(dir, show, 0), "-push"), 0)
		require.True(s, s.has("prod", "db"))
		require.Nil(s, s.backend.State("staging"))
	})
}

func TestAnotherSpellingOfTheAddressIsBlockedToo(t *testing.T) {
	s := newSite(t, testkit.Terraform)
	dir := s.partialRoot(`resource "terraform_data" "db" {}`)
	s.run(dir, "TF init"+s.addressOf(s.backend.URL("prod")), 0)
	push := s.failToSave(dir)
	s.run(dir, "TF init -reconfigure"+s.addressOf(strings.Replace(s.backend.URL("prod"), "127.0.0.1", "localhost", 1)), 0)
	s.refusal(dir, "TF apply -auto-approve")
	s.run(dir, s.way(s.refusal(dir, push), "-to")+" && TF plan -detailed-exitcode", 0)
}

func TestARecordOfAnEarlierReleaseNeedsItsTargetNamed(t *testing.T) {
	s := newSite(t, testkit.Terraform)
	dir := s.rootWithOneApplied()
	push := s.failToSave(dir)
	require.NoError(t, os.RemoveAll(s.data+"/journal/unsaved"))
	other := s.partialRoot("")
	s.run(other, "TF init"+s.addressOf(s.backend.URL("staging")), 0)
	s.refusal(dir, "TF plan")
	named := s.way(s.refusal(other, push), "-to")
	require.False(t, s.has("prod", "b"))
	s.run(other, named, 0)
	require.True(t, s.has("prod", "b"))
	require.Nil(t, s.backend.State("staging"))
}

func TestAnEncryptedStateIsPushedWithTheSameChecks(t *testing.T) {
	s := newSite(t, testkit.Tofu)
	s.rig.Env = append(s.rig.Env, "TF_VAR_passphrase=sixteen characters or more")
	dir := s.rootWithOneApplied(`variable "passphrase" {}
terraform {
  encryption {
    key_provider "pbkdf2" "k" {
      passphrase = var.passphrase
      iterations = 200000
    }
    method "aes_gcm" "m" { keys = key_provider.pbkdf2.k }
    state {
      method   = method.aes_gcm.m
      enforced = true
    }
  }
}`)
	s.run("/", s.failToSave(dir), 0)
	s.run(dir, `TF plan -detailed-exitcode && echo 'resource "terraform_data" "c" {}' >c.tf`, 0)
	push := s.failToSave(dir)
	s.run(dir, `echo 'resource "terraform_data" "theirs" {}' >c.tf && `+s.rig.Tool+" apply -auto-approve", 0)
	require.Contains(t, s.refusal("/", push), "terraform_data.theirs is only in the backend")
	require.Contains(t, string(s.backend.State("prod")), "encrypted_data")
	s.run(s.data, "! grep -r terraform_data set-aside journal/states", 0)
}

func TestTheBlockFollowsAStateThatMoves(t *testing.T) {
	eachTool(t, func(s *site) {
		dir := s.partialRoot(`resource "terraform_data" "a" {}`)
		s.run(dir, "TF init"+s.addressOf(s.backend.URL("prod"))+` && TF apply -auto-approve && echo 'resource "terraform_data" "b" {}' >b.tf`, 0)
		push := s.failToSave(dir)
		s.run(dir, "TF init -force-copy"+s.addressOf(s.backend.URL("new")), 0)
		s.refusal(dir, "TF apply -auto-approve")
		s.run(dir, s.way(s.refusal(dir, push), "-to")+" && TF plan -detailed-exitcode", 0)
		require.False(s, s.has("prod", "b"))
	})
}

func TestTheBlockFollowsAMoveThoughTheApplyReplacedEverything(t *testing.T) {
	testkit.SkipInSample(t)
	s := newSite(t, testkit.Terraform)
	dir := s.partialRoot(`resource "terraform_data" "a" { triggers_replace = fileexists("new") }`)
	s.run(dir, "TF init"+s.addressOf(s.backend.URL("prod"))+" && TF apply -auto-approve && touch new", 0)
	s.failToSave(dir)
	s.run(dir, "TF init -force-copy"+s.addressOf(s.backend.URL("new")), 0)
	require.Contains(t, s.refusal(dir, "TF apply -auto-approve"), "could not save")
}

func TestTheBlockFollowsALocalStateThatIsRenamed(t *testing.T) {
	s := newSite(t, testkit.Tofu)
	dir := t.TempDir() + "/before"
	require.NoError(t, tfrig.WriteRoot(dir, `resource "terraform_data" "a" {
  provisioner "local-exec" { command = "echo '{\"version\":4,\"serial\":1,\"lineage\":\"x\"}' >errored.tfstate; false" }
}`))
	s.refusal(dir, "TF apply -auto-approve")
	require.NoError(t, os.Rename(dir, dir+"-renamed"))
	require.Contains(t, s.refusal(dir+"-renamed", "TF plan"), "could not save")
}

func TestOnlyTheUnsavedStateItselfLiftsItsBlock(t *testing.T) {
	s := newSite(t, testkit.Terraform)
	dir, apply := s.rootWithOneApplied(), s.colleagueApplies()
	s.failToSave(dir)
	apply()
	s.refusal(dir, `sed 's/"serial": *[0-9]*/"serial": 9/' errored.tfstate | TF state push -`)
	s.run(dir, "TF state pull >pulled && TF state push pulled", 0)
	s.refusal(dir, "TF plan")
}

func TestADeclinedMigrationMovesNoBlock(t *testing.T) {
	testkit.SkipInSample(t)
	s := newSite(t, testkit.Terraform)
	other := s.partialRoot(`resource "terraform_data" "z" {}`)
	s.run(other, "TF init"+s.addressOf(s.backend.URL("other"))+" && TF apply -auto-approve", 0)
	dir := s.partialRoot(`resource "terraform_data" "a" {}`)
	s.run(dir, "TF init"+s.addressOf(s.backend.URL("prod"))+` && TF apply -auto-approve && echo 'resource "terraform_data" "b" {}' >b.tf`, 0)
	s.failToSave(dir)
	s.run(dir, "echo no | TF init -migrate-state"+s.addressOf(s.backend.URL("other")), 0)
	s.run(other, "TF plan -detailed-exitcode", 0)
}

package commandtest

import (
	"flag"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/procsafe/procsafe/e2e/internal/console"
	"github.com/procsafe/procsafe/e2e/internal/s3test"
	"github.com/procsafe/procsafe/internal/testkit"
)

var storeHelper = flag.String("procsafe-store", "", "the `program` for TestBucket, which takes minutes to compile")

func TestAStoreThatCannotBeUsedReleasesNothing(t *testing.T) {
	s := newSite(t, testkit.Terraform)
	dir := s.root()
	require.Contains(t, s.run(dir, "PROCSAFE_STORE=file://"+t.TempDir()+" procsafe doctor", 0), "put, list, get and delete work")
	unusable := []string{
		"PROCSAFE_STORE=ftp://hush ", "PROCSAFE_STORE=file:///hush/unmounted ", "PROCSAFE_SILENCE=soon PROCSAFE_STORE=file:///hush ",
	}
	for _, setting := range unusable {
		require.Regexp(t, "store +failed", s.run(dir, setting+"procsafe doctor", 1))
		output := s.run(dir, setting+"TF plan", 0)
		require.Equal(t, 1, strings.Count(output, "procsafe: "), output)
		require.NotContains(t, output, "hush")
	}
	id := s.killPlan(dir, func() {})
	s.run(dir, unusable[0]+auto+"TF plan", 1)
	require.Equal(t, id, s.holder())
}

func TestAPlanThatLosesItsStoreSaysWhyItWasKilled(t *testing.T) {
	s := newSite(t, testkit.Terraform)
	dir, store := s.root(), t.TempDir()
	stalled, _ := s.backend.StallHolder("prod")
	plan := console.Start(t, s.sh(dir, auto+"PROCSAFE_SILENCE=4s PROCSAFE_STORE=file://"+store+" exec TF plan"))
	<-stalled
	require.NoError(t, os.Rename(store, t.TempDir()+"/unmounted"))
	require.Contains(t, plan.Exits(1), "could not renew its record")
}

func TestPrintedCommandsWorkOnAnotherMachine(t *testing.T) {
	s := newSite(t, testkit.Terraform)
	dir, gate := s.killableRoot()
	s.rig.Env = append(s.rig.Env, "PROCSAFE_STORE=file://"+t.TempDir())
	s.killApply(dir, gate, "exec TF apply -auto-approve")
	gate.Open()
	imports := s.way(s.refusal(dir, "TF apply -auto-approve"), "-imports")
	require.Regexp(t, `^procsafe resolve \w+ -imports >procsafe-imports.tf$`, strings.TrimSpace(imports))

	elsewhere := t.TempDir() + "/checkout"
	require.NoError(t, os.Rename(dir, elsewhere))
	s.rig.Env = append(s.rig.Env, "PROCSAFE_DIR="+t.TempDir())
	require.Contains(t, s.run(elsewhere, imports+" && TF apply -auto-approve", 0), "3 imported")
}

func TestBucket(t *testing.T) {
	if *storeHelper == "" {
		t.Skip(`"make test-blobstore" runs it`)
	}
	s := newSite(t, testkit.Terraform)
	dir, gate := s.killableRoot()
	address := fmt.Sprintf("PROCSAFE_STORE=s3://%s/team?use_path_style=true&endpoint=%s", s3test.Bucket, s3test.ForTest(t).URL)
	s.rig.Env = append(append(s.rig.Env, s3test.Env()...), address, "PROCSAFE_SILENCE=3s")
	require.Contains(t, s.run(dir, "procsafe doctor", 1), "needs the program procsafe-store")

	// The script notes each start, and what the helper inherits.
	script := fmt.Sprintf("#!/bin/sh\necho $$ >>%[1]s/starts; [ -e /dev/fd/7 ] && touch %[1]s/inherited; exec %[2]s", s.bin, *storeHelper)
	require.NoError(t, os.WriteFile(s.bin+"/procsafe-store", []byte(script), 0o700))
	starts := func() []string {
		pids, _ := os.ReadFile(s.bin + "/starts") // absent before the first
		return strings.Fields(string(pids))
	}
	s.run(dir, "TF version && TF validate", 0)
	require.Empty(t, starts())

	stalled, resume := s.backend.StallHolder("prod")
	plan := console.Start(t, s.sh(dir, "exec TF plan 7</dev/null"))
	<-stalled
	pid, err := strconv.Atoi(starts()[0])
	require.NoError(t, err)
	for _, cancel := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		require.NoError(t, syscall.Kill(pid, cancel))
	}
	resume()
	require.NotContains(t, plan.Exits(0), "procsafe: ")
	require.Len(t, starts(), 1)
	require.NoFileExists(t, s.bin+"/inherited")
	require.Contains(t, s.run(dir, "procsafe doctor", 0), "put, list, get and delete work")

	s.killApply(dir, gate, "exec TF apply -auto-approve")
	gate.Open()
	elsewhere := s.run(t.TempDir(), "PROCSAFE_DIR="+t.TempDir()+" procsafe status", 0)
	require.Regexp(t, `^procsafe resolve \w+$`, lastLine(elsewhere))
}

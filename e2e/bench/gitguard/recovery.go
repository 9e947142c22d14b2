package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/procsafe/procsafe/e2e/internal/benchkit"
	"github.com/procsafe/procsafe/e2e/internal/gitrig"
	"github.com/procsafe/procsafe/gitguard"
	"github.com/procsafe/procsafe/internal/testkit"
)

const (
	recoveryTarget = 5

	// The work tree has 200 files of 20 kB, and each commit rewrites a quarter of them.
	files, fileSize, filesPerCommit = 200, 20_000, 50

	// runnerVariable makes this program a runner that syncs once.
	runnerVariable = "BENCH_GITGUARD_RUNNER"
)

func measureRecovery(table *benchkit.Table, gits []git, root string) error {
	origin := filepath.Join(root, "origin")
	history, writer := io.Pipe()
	defer history.Close()
	go func() { writer.CloseWithError(writeHistory(writer)) }()
	if err := gits[0].create(origin, history); err != nil {
		return err
	}
	if _, err := gits[0].Run(origin, "branch", "earlier", "main~4"); err != nil {
		return err
	}
	for _, g := range gits {
		b := recovery{git: g, url: "file://" + origin, root: root, dir: filepath.Join(root, "work")}
		var recovered, cloned []time.Duration
		for range *crashes {
			clone, err := b.cloneAgain()
			if err != nil {
				return err
			}
			took, err := b.crashAndSync()
			if err != nil {
				return err
			}
			recovered, cloned = append(recovered, took), append(cloned, clone)
		}
		ours, theirs := benchkit.Median(recovered), benchkit.Median(cloned)
		ratio := benchkit.Ratio(theirs, ours)
		table.Add(fmt.Sprintf("recovery from a killed checkout, %d MB", *megabytes), g.version,
			benchkit.Round(ours).String(), "git clone: "+benchkit.Round(theirs).String(),
			fmt.Sprintf("%.1f times faster", ratio), fmt.Sprint("at least ", recoveryTarget), benchkit.Verdict(ratio >= recoveryTarget))
	}
	return nil
}

// writeHistory writes content that does not compress, so that its size is the pack's.
func writeHistory(to io.Writer) error {
	w, random, content := bufio.NewWriter(to), rand.NewChaCha8([32]byte{}), make([]byte, fileSize)
	for i := range max(*megabytes*1_000_000/fileSize, 2*files) {
		if i%filesPerCommit == 0 {
			fmt.Fprint(w, gitrig.CommitHeader)
		}
		_, _ = random.Read(content) // never fails
		fmt.Fprintf(w, "M 100644 inline f%03d\ndata %d\n%s\n", i%files, fileSize, content)
	}
	return w.Flush()
}

type recovery struct {
	git
	url, root, dir string
}

// cloneAgain does not count the removal of the broken clone.
func (b recovery) cloneAgain() (time.Duration, error) {
	if err := os.RemoveAll(b.dir); err != nil {
		return 0, err
	}
	began := time.Now()
	_, err := b.Run(b.root, "clone", "--quiet", b.url, b.dir)
	return time.Since(began), err
}

// crashAndSync times a Sync without Force, which has more to do than one with.
func (b recovery) crashAndSync() (time.Duration, error) {
	if err := b.killDuringCheckout(); err != nil {
		return 0, err
	}
	if _, err := os.Stat(filepath.Join(b.dir, ".git/index.lock")); err != nil {
		return 0, fmt.Errorf("the kill left no lock: %w", err)
	}
	began := time.Now()
	if err := syncOnce(b.Path, b.Env, b.url, b.dir); err != nil {
		return 0, err
	}
	took := time.Since(began)
	difference, err := b.Run(b.dir, "diff", "--stat", "origin/earlier")
	if difference != "" {
		return 0, errors.New("the recovered work tree differs:\n" + difference)
	}
	return took, err
}

// killDuringCheckout kills a runner and its git when half of the files are written.
func (b recovery) killDuringCheckout() error {
	scratch, err := os.MkdirTemp(b.root, "gate")
	if err != nil {
		return err
	}
	gate, err := testkit.NewGate(scratch)
	if err != nil {
		return err
	}
	defer gate.Close()
	attributes := filepath.Join(scratch, "attributes")
	if err := os.WriteFile(attributes, fmt.Appendf(nil, "f%03d filter=gate\n", files/2), 0o666); err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	runner := exec.Command(self, b.Path, b.url, b.dir)
	runner.Stderr, runner.Env = os.Stderr, append(slices.Clone(b.Env), runnerVariable+"=1", "GIT_CONFIG_COUNT=2",
		"GIT_CONFIG_KEY_0=core.attributesFile", "GIT_CONFIG_VALUE_0="+attributes,
		"GIT_CONFIG_KEY_1=filter.gate.smudge", "GIT_CONFIG_VALUE_1="+gate.Script()+"; cat")
	if err := runner.Start(); err != nil {
		return err
	}
	err = gate.Await(context.Background())
	testkit.KillTree(runner.Process.Pid)
	_ = runner.Wait() // it was killed
	return err
}

func syncOnce(program string, env []string, url, dir string) error {
	repo, err := gitguard.Open(dir, gitguard.Options{Git: program, Env: env})
	if err == nil {
		_, err = repo.Sync(context.Background(), gitguard.Source{URL: url, Rev: "earlier"})
	}
	return err
}

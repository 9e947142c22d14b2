package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/procsafe/procsafe/e2e/internal/benchkit"
	"github.com/procsafe/procsafe/e2e/internal/gitrig"
	"github.com/procsafe/procsafe/gitguard"
)

const overheadTarget = 1.3

func measureOverhead(table *benchkit.Table, gits []git, root string) error {
	for _, refs := range []int{10, *manyRefs} {
		dir := filepath.Join(root, "refs-"+strconv.Itoa(refs))
		if err := createWithRefs(gits[0], dir, refs); err != nil {
			return err
		}
		repo, err := gitguard.Open(dir, gitguard.Options{})
		if err != nil {
			return err
		}
		syscall.Sync() // writing back the set-up would disturb the samples
		for _, g := range gits {
			medians, err := benchkit.Interleave(*rounds, func() error {
				cmd := g.Command(dir, "rev-parse", "HEAD")
				cmd.Stdout = new(bytes.Buffer)
				_, err := repo.Run(context.Background(), cmd)
				return err
			}, func() error {
				_, err := g.Command(dir, "rev-parse", "HEAD").Output()
				return err
			})
			if err != nil {
				return err
			}
			ratio := benchkit.Ratio(medians[0], medians[1])
			table.Add(fmt.Sprintf("`rev-parse HEAD`, %d refs", refs), g.version,
				benchkit.Round(medians[0]).String(), "os/exec: "+benchkit.Round(medians[1]).String(),
				fmt.Sprintf("%.2f times the cost", ratio), fmt.Sprint("at most ", overheadTarget), benchkit.Verdict(ratio <= overheadTarget))
		}
	}
	return nil
}

// createWithRefs writes loose refs, which are the costly kind to walk.
func createWithRefs(g git, dir string, refs int) error {
	if err := g.create(dir, strings.NewReader(gitrig.CommitHeader)); err != nil {
		return err
	}
	commit, err := g.Run(dir, "rev-parse", "HEAD")
	for i := 1; i < refs && err == nil; i++ {
		err = os.WriteFile(filepath.Join(dir, ".git/refs/heads", "b"+strconv.Itoa(i)), []byte(commit+"\n"), 0o666)
	}
	return err
}

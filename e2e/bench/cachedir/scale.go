package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/procsafe/procsafe/e2e/internal/benchkit"
)

const (
	manyWorkspaces = 80
	atATime        = 15
	memoryTarget   = 50 * megabyte
)

// measureScale runs each size once: the large one is its own average.
func (l *lab) measureScale() error {
	table := benchkit.Table{{"Cache", "Failed", "Per workspace", "With 8", "Ratio (≤ 1)", "Peak memory (< 50 MB)", ""}}
	caches := map[int]string{workspaces: filepath.Join(l.dir, "few"), manyWorkspaces: filepath.Join(l.dir, "many")}
	for _, state := range []string{"cold", "warm"} {
		few, err := l.runLoad(workspaces, caches[workspaces])
		if err != nil {
			return err
		}
		many, err := l.runLoad(manyWorkspaces, caches[manyWorkspaces])
		if err != nil {
			return err
		}
		table.Add(state, strconv.Itoa(many.failed), benchkit.Round(many.time).String(), benchkit.Round(few.time).String(),
			fmt.Sprintf("%.2f", benchkit.Ratio(many.time, few.time)), fmt.Sprintf("%d MB", many.memory/megabyte),
			benchkit.Verdict(many.failed == 0 && many.time <= few.time && many.memory < memoryTarget))
	}
	fmt.Printf("%d workspaces with no lock file, %d at a time, init then plan.\n\n", manyWorkspaces, atATime)
	table.Print(os.Stdout)
	return nil
}

// runLoad returns the time per workspace.
func (l *lab) runLoad(n int, cache string) (measured load, err error) {
	dirs, err := l.roots(n, l.config, "")
	if err != nil {
		return load{}, err
	}
	defer os.RemoveAll(filepath.Dir(dirs[0]))
	syscall.Sync()
	measured, err = l.today.run(l.terraform, cache, dirs, atATime, true)
	measured.time /= time.Duration(n)
	return measured, err
}

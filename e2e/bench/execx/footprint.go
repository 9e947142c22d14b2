package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"strconv"

	gocmd "github.com/go-cmd/cmd"

	"github.com/procsafe/procsafe/e2e/internal/benchkit"
	"github.com/procsafe/procsafe/execx"
)

// addFootprint adds a row of what a role prints for each contender.
func addFootprint(table *benchkit.Table, name, format string, most int, role string, args ...string) error {
	row, figures := []string{name}, make([]int, len(contenders))
	for i := range contenders {
		var err error
		if figures[i], err = inFreshProcess(role, append([]string{strconv.Itoa(i)}, args...)...); err != nil {
			return err
		}
		row = append(row, fmt.Sprintf(format, figures[i]))
	}
	ratio := fmt.Sprintf("%.3f", float64(figures[ours])/float64(figures[bare]))
	table.Add(append(row, ratio, "≤ "+fmt.Sprintf(format, most), benchkit.Verdict(figures[ours] <= most))...)
	return nil
}

func measureThreads(table *benchkit.Table) error {
	return addFootprint(table, "OS threads with 1,000 children", "%d", 16, "threads")
}

// printThreads reports the peak too, since Go ends no thread.
func printThreads(c contender) error {
	runs, err := startIdlers(context.Background(), c, 1000)
	if err != nil {
		return err
	}
	defer runs.close()
	threads, err := ownStatus("Threads")
	fmt.Println(threads)
	return err
}

type outputCase struct {
	name             string
	size, lineLength int
	writer           func() io.Writer // for execx; the peers keep all, as Output does
}

func capture() io.Writer { return execx.NewCapture(1 << 20) }
func lines() io.Writer   { return execx.Lines(1<<20, func(string, bool) {}) }

var outputCases = []outputCase{
	{"1 GB into `Capture`", 1e9, 100, capture},
	{"1 GB into `Lines`", 1e9, 100, lines},
	{"one 100 MB line into `Lines`", 1e8, 0, lines},
}

func measureMemory(table *benchkit.Table) error {
	for i, output := range outputCases {
		if err := addFootprint(table, "peak memory, "+output.name, "%d MB", 32, "memory", strconv.Itoa(i)); err != nil {
			return err
		}
	}
	return nil
}

func printPeakMemory(column int, output outputCase) error {
	t := task{argv: self("write", strconv.Itoa(output.size), strconv.Itoa(output.lineLength)), stdout: new(bytes.Buffer)}
	if column == ours {
		t.stdout = output.writer()
	}
	var err error
	if column == goCmd {
		err = (<-gocmd.NewCmd(t.argv[0], t.argv[1:]...).Start()).Error
	} else {
		err = contenders[column].run(context.Background(), t)
	}
	if err != nil {
		return err
	}
	kib, err := ownStatus("VmHWM")
	fmt.Println(int64(kib) * 1024 / 1e6)
	return err
}

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"time"

	"github.com/procsafe/procsafe/e2e/internal/benchkit"
	"github.com/procsafe/procsafe/execx"
)

// race returns each contender's median time for one attempt.
func race(n int, attempt func(contender) error) ([]time.Duration, error) {
	var entries []func() error
	for _, c := range contenders {
		entries = append(entries, func() error { return attempt(c) })
	}
	return benchkit.Interleave(rounds(n), entries...)
}

// noTarget marks a row that is there for information.
const noTarget = 0

func addTimes(table *benchkit.Table, name string, times []time.Duration, peer int, most float64) {
	row := []string{name}
	for _, t := range times {
		row = append(row, benchkit.Round(t).String())
	}
	ratio := benchkit.Ratio(times[ours], times[peer])
	target, verdict := fmt.Sprintf("≤ %.2f × %s", most, contenders[peer].name), benchkit.Verdict(ratio <= most)
	if most == noTarget {
		target, verdict = "none", ""
	}
	table.Add(append(row, fmt.Sprintf("%.2f", ratio), target, verdict)...)
}

func raceTrue(table *benchkit.Table, name string, stdout io.Writer) error {
	times, err := race(3000, func(c contender) error {
		return c.run(context.Background(), task{argv: []string{"/bin/true"}, stdout: stdout})
	})
	if err == nil {
		addTimes(table, name, times, bare, 1.05)
	}
	return err
}

func measureTrue(table *benchkit.Table) error {
	return errors.Join(raceTrue(table, "`/bin/true`", nil), raceTrue(table, "the same, with a writer", new(counter)))
}

func measureCrowded(table *benchkit.Table) error {
	// The crowd ends when its input is closed, and so at the latest with this process.
	crowd := exec.Command("sh", "-c", "exec 3<&0; for i in $(seq 2000); do cat <&3 >/dev/null & done; echo; wait")
	input, inputErr := crowd.StdinPipe()
	ready, readyErr := crowd.StdoutPipe()
	if err := errors.Join(inputErr, readyErr, crowd.Start()); err != nil {
		return err
	}
	defer func() { _, _ = input.Close(), crowd.Wait() }()
	if _, err := ready.Read(make([]byte, 1)); err != nil {
		return err
	}
	return errors.Join(
		raceTrue(table, "`/bin/true` among 2,000 processes", nil),
		raceTimeout(table, "300 ms timeout among 2,000 processes", noTarget))
}

func measureTimeout(table *benchkit.Table) error { return raceTimeout(table, "300 ms timeout", 1.10) }

func raceTimeout(table *benchkit.Table, name string, most float64) error {
	times, err := race(7, func(c contender) error {
		ctx, cancel := context.WithTimeout(context.Background(), 300*time.Millisecond)
		defer cancel()
		if err := c.run(ctx, task{argv: []string{"sleep", "10"}}); ctx.Err() == nil {
			return fmt.Errorf("%s returned early: %w", c.name, err)
		}
		return nil
	})
	if err == nil {
		addTimes(table, name, times, waitDelay, most)
	}
	return err
}

// A counter is the cheapest writer that os/exec has no short cut for.
type counter int

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}

func measureThroughput(table *benchkit.Table) error {
	const size = 500_000_000
	times, err := race(9, func(c contender) error {
		var got counter
		err := c.run(context.Background(), task{argv: self("write", strconv.Itoa(size), "100"), stdout: &got})
		if err == nil && got != size {
			err = fmt.Errorf("%s delivered %d of %d bytes", c.name, got, size)
		}
		return err
	})
	if err != nil {
		return err
	}
	row := []string{"output into a writer"}
	for _, t := range times {
		row = append(row, fmt.Sprintf("%.1f GB/s", size/1e9/t.Seconds()))
	}
	ratio := benchkit.Ratio(times[bare], times[ours])
	table.Add(append(row, fmt.Sprintf("%.2f", ratio), "≥ 0.90 × os/exec", benchkit.Verdict(ratio >= 0.9))...)
	return nil
}

func measureMany(table *benchkit.Table) error {
	row, ratio := []string{"stopping 20 runs at once, and 200"}, 0.0
	for i, c := range contenders {
		samples := map[int][]time.Duration{}
		for range rounds(11) {
			for _, n := range []int{20, 200} {
				took, err := timeStop(c, n)
				if err != nil {
					return err
				}
				samples[n] = append(samples[n], took)
			}
		}
		few, many := benchkit.Median(samples[20]), benchkit.Median(samples[200])
		row = append(row, fmt.Sprintf("%v, %v", benchkit.Round(few), benchkit.Round(many)))
		if i == ours {
			ratio = benchkit.Ratio(many, few)
		}
	}
	table.Add(append(row, fmt.Sprintf("%.1f", ratio), "≤ 10 × its own 20", benchkit.Verdict(ratio <= 10))...)
	return nil
}

// timeStop returns the time from one cancel until n runs have returned.
func timeStop(c contender, n int) (time.Duration, error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	runs, err := startIdlers(ctx, c, n)
	if err != nil {
		return 0, err
	}
	began := time.Now()
	cancel()
	runs.returned.Wait()
	took := time.Since(began)
	runs.close()
	return took, nil
}

// idlers are runs of cat, which end when their input is closed.
type idlers struct {
	input    *os.File
	returned sync.WaitGroup
}

func (i *idlers) close() {
	_ = i.input.Close()
	i.returned.Wait()
}

// startIdlers starts n runs at once, and returns when all are idle.
func startIdlers(ctx context.Context, c contender, n int) (*idlers, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	all, ready := &idlers{input: w}, make(chan error, 2*n)
	for range n {
		all.returned.Go(func() {
			t := task{
				argv:   []string{"sh", "-c", "echo; exec cat"},
				stdin:  r,
				stdout: execx.Lines(1, func(string, bool) { ready <- nil }),
			}
			ready <- errors.Join(errors.New("a run has ended early"), c.run(ctx, t))
		})
	}
	for range n {
		if err := <-ready; err != nil {
			all.close()
			return nil, err
		}
	}
	time.Sleep(50 * time.Millisecond) // for the last exec
	return all, nil
}

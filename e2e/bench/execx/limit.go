package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"github.com/procsafe/procsafe/e2e/internal/benchkit"
	"github.com/procsafe/procsafe/execx"
)

const megabyte = 1_000_000

func measureLimit(table *benchkit.Table) error {
	var worst int64
	for round := range rounds(8) {
		argv := self("grow")
		limit := int64(100+13*round) * megabyte // meets the sampling at different phases
		result, err := execx.Run(context.Background(), exec.Command(argv[0], argv[1:]...), execx.Options{MaxMemory: limit})
		if !errors.Is(err, execx.ErrMemoryLimit) {
			return fmt.Errorf("the limit did not stop the run: %w", err)
		}
		worst = max(worst, result.PeakMemory-limit)
	}
	table.Add("past `MaxMemory` at 100 MB/s, at worst", fmt.Sprintf("%d MB", worst/megabyte), "", "", "", "", "≤ 100 MB", benchkit.Verdict(worst <= 100*megabyte))

	share, err := watchingCost(100)
	table.Add("a core's share for watching 100 runs", fmt.Sprintf("%.1f%%", 100*share), "", "", "", "", "< 5%", benchkit.Verdict(share < 0.05))
	return err
}

// watchingCost returns this process's CPU time per second, while it watches
// runs of three processes each.
func watchingCost(runs int) (float64, error) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	for range runs {
		p, err := execx.Start(ctx, exec.Command("sh", "-c", "sleep 60 | sleep 60"), execx.Options{MaxMemory: 1 << 30})
		if err != nil {
			return 0, err
		}
		running.Go(func() { _, _ = p.Wait() })
	}
	const period = 10 * time.Second
	var before, after syscall.Rusage
	err := syscall.Getrusage(syscall.RUSAGE_SELF, &before)
	time.Sleep(period)
	err = errors.Join(err, syscall.Getrusage(syscall.RUSAGE_SELF, &after))
	return float64(after.Utime.Nano()+after.Stime.Nano()-before.Utime.Nano()-before.Stime.Nano()) / float64(period), err
}

// playGrower takes 100 MB a second, up to 500.
func playGrower() error {
	memory, err := syscall.Mmap(-1, 0, 500*megabyte, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_PRIVATE|syscall.MAP_ANON)
	began := time.Now()
	for at := 0; at < len(memory); at += os.Getpagesize() {
		memory[at] = 1
		if ahead := time.Duration(at)*10*time.Nanosecond - time.Since(began); ahead > time.Millisecond {
			time.Sleep(ahead)
		}
	}
	return err
}

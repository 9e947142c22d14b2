package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const workerFlag = "-worker"

// An instant is a time on the monotonic clock that all processes share.
type instant = time.Duration

func now() instant {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &t) // cannot fail with this clock
	return instant(t.Nano())
}

// A job tells a worker to take the lock at From, and again at once after each
// turn that ends before Until. With Crowd it measures that many waiters instead.
type job struct {
	From, Until instant
	Hold        time.Duration
	Shared      bool
	Crowd       int
}

type turn struct{ Asked, Got, Left instant }

type result struct {
	Turns []turn
	Crowd crowdUsage
}

// work does the jobs on its input, until that ends.
func work(peerName, path string) error {
	peer := peers[slices.IndexFunc(peers, func(p peer) bool { return p.name == peerName })]
	jobs, results := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		var job job
		err := jobs.Decode(&job)
		if errors.Is(err, io.EOF) {
			return nil
		}
		var result result
		if err == nil && job.Crowd > 0 {
			result.Crowd, err = measureCrowd(peer, path, job.Crowd)
		} else if err == nil {
			result.Turns, err = takeTurns(peer, path, job)
		}
		if err := errors.Join(err, results.Encode(result)); err != nil {
			return err
		}
	}
}

func takeTurns(peer peer, path string, job job) (turns []turn, err error) {
	ctx, cancel := context.WithCancel(context.Background()) // as a runner's is
	defer cancel()
	time.Sleep(job.From - now())
	for len(turns) == 0 || now() < job.Until {
		t := turn{Asked: now()}
		unlock, err := peer.lock(ctx, path, job.Shared)
		if err != nil {
			return nil, err
		}
		t.Got = now()
		time.Sleep(job.Hold)
		t.Left = now()
		if err := unlock(); err != nil {
			return nil, err
		}
		turns = append(turns, t)
	}
	return turns, nil
}

type worker struct {
	cmd     *exec.Cmd
	jobs    io.WriteCloser
	results *json.Decoder
}

// A team is processes that use one lock in one way.
type team []worker

// withTeam calls fn once size workers are ready.
func withTeam[T any](peer peer, path string, size int, fn func(team) ([]T, error)) (_ []T, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	var workers team
	defer func() {
		for _, w := range workers {
			err = errors.Join(err, w.jobs.Close(), w.cmd.Wait())
		}
	}()
	for range size {
		cmd := exec.Command(self, workerFlag, peer.name, path)
		cmd.Stderr = os.Stderr
		jobs, inErr := cmd.StdinPipe()
		results, outErr := cmd.StdoutPipe()
		if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
			return nil, err
		}
		workers = append(workers, worker{cmd, jobs, json.NewDecoder(results)})
	}
	if _, err := workers.do(make([]job, size)...); err != nil {
		return nil, err
	}
	return fn(workers)
}

// do gives each worker its job, and waits for all.
func (t team) do(jobs ...job) ([]result, error) {
	for i, w := range t {
		if err := json.NewEncoder(w.jobs).Encode(jobs[i]); err != nil {
			return nil, err
		}
	}
	results := make([]result, len(t))
	for i, w := range t {
		if err := w.results.Decode(&results[i]); err != nil {
			return nil, err
		}
	}
	return results, nil
}

package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"
)

const (
	crowdSize = 500
	settling  = 300 * time.Millisecond
)

// usage is what a process has. Go keeps an idle thread for reuse, so Threads
// never falls; Blocked counts those that are in a lock call.
type usage struct{ Threads, Blocked, Descriptors int }

// crowdUsage is the growth since before the first waiter.
type crowdUsage struct{ Waiting, Cancelled, Freed usage }

func (u usage) minus(v usage) usage {
	return usage{u.Threads - v.Threads, u.Blocked - v.Blocked, u.Descriptors - v.Descriptors}
}

func (u usage) atLeast(v usage) usage {
	return usage{max(u.Threads, v.Threads), max(u.Blocked, v.Blocked), max(u.Descriptors, v.Descriptors)}
}

func settledUsage() usage {
	time.Sleep(settling)
	descriptors, _ := filepath.Glob("/proc/self/fd/*") // the patterns are valid
	threads, _ := filepath.Glob("/proc/self/task/*/syscall")
	u := usage{Threads: len(threads), Descriptors: len(descriptors)}
	for _, thread := range threads {
		call, _ := os.ReadFile(thread) // a thread that has ended is not blocked
		if number, _, _ := strings.Cut(string(call), " "); number == strconv.Itoa(unix.SYS_FLOCK) || number == strconv.Itoa(unix.SYS_FCNTL) {
			u.Blocked++
		}
	}
	return u
}

func measureCrowd(peer peer, path string, size int) (crowdUsage, error) {
	holder := flock.New(path)
	if err := holder.Lock(); err != nil {
		return crowdUsage{}, err
	}
	before := settledUsage()
	ctx, cancel := context.WithCancel(context.Background())
	var waiters sync.WaitGroup
	for range size {
		waiters.Go(func() {
			if unlock, err := peer.lock(ctx, path, false); err == nil {
				_ = unlock() // a failure would show as a descriptor
			}
		})
	}
	var crowd crowdUsage
	crowd.Waiting = settledUsage().minus(before)
	cancel()
	crowd.Cancelled = settledUsage().minus(before)
	if err := holder.Unlock(); err != nil {
		return crowd, err
	}
	before.Descriptors-- // the holder's
	waiters.Wait()
	crowd.Freed = settledUsage().minus(before)
	return crowd, nil
}

// crowd measures many waiters in a fresh process, and keeps the worst round.
func (b *bench) crowd() error {
	samples, err := sample(b.rounds, func(peer peer) ([]result, error) {
		return withTeam(peer, b.path(peer), 1, func(t team) ([]result, error) { return t.do(job{Crowd: crowdSize}) })
	})
	if err != nil {
		return err
	}
	worst := make([]crowdUsage, len(peers))
	for i := range peers {
		for _, s := range samples[i] {
			worst[i] = crowdUsage{worst[i].Waiting.atLeast(s.Crowd.Waiting), worst[i].Cancelled.atLeast(s.Crowd.Cancelled), worst[i].Freed.atLeast(s.Crowd.Freed)}
		}
	}
	left := func(u usage) string { return fmt.Sprintf("%d, %d", u.Blocked, u.Descriptors) }
	b.addFigures("500 waiters: more threads", func(i int) string { return fmt.Sprint(worst[i].Waiting.Threads) })
	b.addFigures("cancelled: blocked threads, descriptors", func(i int) string { return left(worst[i].Cancelled) })
	b.addFigures("then freed: blocked threads, descriptors", func(i int) string { return left(worst[i].Freed) })
	atMost := func(measure string, figure, limit int) {
		b.addTarget(measure, float64(figure), fmt.Sprint("at most ", limit), figure <= limit)
	}
	atMost("500 waiters: more threads", worst[ours].Waiting.Threads, 10)
	atMost("500 cancelled waits: blocked threads", worst[ours].Cancelled.Blocked, 2)
	atMost("500 cancelled waits: descriptors", worst[ours].Cancelled.Descriptors, 4)
	atMost("both, once the lock has been free", worst[ours].Freed.Blocked+worst[ours].Freed.Descriptors, 0)
	return nil
}

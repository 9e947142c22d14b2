package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/procsafe/procsafe/e2e/internal/benchkit"
)

// lead is the time that workers get to read their jobs.
const lead = 2 * time.Millisecond

// handOff times from one process's call to unlock until another's lock returns.
func (b *bench) handOff() error {
	samples, err := sample(b.rounds, func(peer peer) ([]time.Duration, error) {
		return withTeam(peer, b.path(peer), 2, func(t team) (times []time.Duration, err error) {
			for try := 0.0; len(times) < 50; try++ {
				// The releases are spread evenly over a poller's interval: at
				// random, its median would vary by a tenth from run to run.
				_, phase := math.Modf(try * math.Phi)
				hold, start := 2*lead+time.Duration(phase*float64(pollInterval)), now()+lead
				results, err := t.do(job{From: start, Hold: hold}, job{From: start + lead, Hold: time.Millisecond})
				if err != nil {
					return nil, err
				}
				if holder, waiter := results[0].Turns[0], results[1].Turns[0]; holder.Got < waiter.Asked && waiter.Asked < holder.Left {
					times = append(times, waiter.Got-holder.Left)
				}
			}
			return times, nil
		})
	})
	if err != nil {
		return err
	}
	p50 := medians(samples)
	b.addDurations("hand-off, p50", p50)
	faster, slower := benchkit.Ratio(p50[polling], p50[ours]), benchkit.Ratio(p50[ours], p50[blocking])
	b.addTarget("hand-off, times faster than the poll", faster, "at least 20", faster >= 20)
	b.addTarget("hand-off, times a blocking flock", slower, "at most 10", slower <= 10)
	return nil
}

type spread struct{ fewest, most int }

func (s spread) ratio() float64 { return float64(s.fewest) / float64(s.most) }

// fairness counts the turns of processes that re-acquire at once.
func (b *bench) fairness() error {
	const processes = 8
	samples, err := sample(b.rounds, func(peer peer) ([]spread, error) {
		return withTeam(peer, b.path(peer), processes, func(t team) ([]spread, error) {
			start := now() + lead
			each := job{From: start, Until: start + 2*time.Second, Hold: 2 * time.Millisecond}
			results, err := t.do(slices.Repeat([]job{each}, processes)...)
			if err != nil {
				return nil, err
			}
			var counts []int
			for _, result := range results {
				counts = append(counts, len(slices.DeleteFunc(result.Turns, func(t turn) bool { return t.Got > each.Until })))
			}
			return []spread{{slices.Min(counts), slices.Max(counts)}}, nil
		})
	})
	if err != nil {
		return err
	}
	worst := func(i int) spread {
		return slices.MinFunc(samples[i], func(a, b spread) int { return cmp.Compare(a.ratio(), b.ratio()) })
	}
	b.addFigures("fewest / most turns, worst round", func(i int) string { return fmt.Sprintf("%d / %d", worst(i).fewest, worst(i).most) })
	b.addTarget("fewest / most turns", worst(ours).ratio(), "at least 0.8", worst(ours).ratio() >= 0.8)
	return nil
}

type writerWait struct {
	waited time.Duration
	passed int // readers that asked after the writer and got in before it
}

// writerAmongReaders sends one writer into a second of overlapping readers.
func (b *bench) writerAmongReaders() error {
	const readers, hold = 4, 20 * time.Millisecond
	samples, err := sample(b.rounds, func(peer peer) ([]writerWait, error) {
		return withTeam(peer, b.path(peer), 1+readers, func(t team) ([]writerWait, error) {
			start := now() + lead
			jobs := []job{{From: start + 2*hold}}
			for delay := time.Duration(0); delay < hold; delay += hold / readers {
				jobs = append(jobs, job{From: start + delay, Until: start + time.Second, Hold: hold, Shared: true})
			}
			results, err := t.do(jobs...)
			if err != nil {
				return nil, err
			}
			return []writerWait{judgeWriter(results[0].Turns[0], results[1:])}, nil
		})
	})
	if err != nil {
		return err
	}
	worst := func(i int) (worst writerWait) {
		for _, s := range samples[i] {
			worst = writerWait{max(worst.waited, s.waited), max(worst.passed, s.passed)}
		}
		return worst
	}
	b.addFigures("writer among 20 ms readers, longest wait", func(i int) string { return benchkit.Round(worst(i).waited).String() })
	b.addFigures("later readers that passed it, most", func(i int) string { return fmt.Sprint(worst(i).passed) })
	b.addTarget("later readers that passed a writer", float64(worst(ours).passed), "0", worst(ours).passed == 0)
	return nil
}

func judgeWriter(writer turn, readers []result) writerWait {
	wait := writerWait{waited: writer.Got - writer.Asked}
	for _, reader := range readers {
		for _, t := range reader.Turns {
			// Within a millisecond they came together: joining the queue takes time too.
			if t.Asked > writer.Asked+time.Millisecond && t.Got < writer.Got {
				wait.passed++
			}
		}
	}
	return wait
}

func (b *bench) uncontended() error {
	const batch = 200
	var contenders []func() error
	for _, peer := range peers {
		path := b.path(peer)
		contenders = append(contenders, func() error {
			for range batch {
				unlock, err := peer.lock(context.Background(), path, false)
				if err != nil {
					return err
				}
				if err := unlock(); err != nil {
					return err
				}
			}
			return nil
		})
	}
	times, err := benchkit.Interleave(20*b.rounds, contenders...)
	if err != nil {
		return err
	}
	for i := range times {
		times[i] /= batch
	}
	b.addDurations("uncontended acquire and release", times)
	ratio := benchkit.Ratio(times[ours], min(times[polling], times[blocking]))
	b.addTarget("uncontended, times gofrs/flock", ratio, "at most 8", ratio <= 8)
	return nil
}

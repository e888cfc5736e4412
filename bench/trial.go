package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"time"
)

const (
	// A serial plan stops after serialBudget, once it has minSamples latencies.
	serialBudget = 2 * time.Second
	minSamples   = 10
)

// figures are what a trial measured. Each name carries its unit.
type figures map[string]float64

const (
	rateFigure = "tasks_per_second"
	p50Figure  = "p50_us"
)

// A trial is one run of one system on one plan, with servers and a directory of its own.
type trial struct {
	plan
	fsync   bool
	dir     string
	profile profile
	figures figures
	skipped int // tasks for which a serial plan had no time

	servers  []*server
	cleanups []func() error
}

// onClose registers a step of the trial's teardown. Steps run last first.
func (t *trial) onClose(cleanup func() error) {
	t.cleanups = append(t.cleanups, cleanup)
}

func (t *trial) close() error {
	var errs []error
	for _, cleanup := range slices.Backward(t.cleanups) {
		errs = append(errs, cleanup())
	}
	return errors.Join(append(errs, os.RemoveAll(t.dir))...)
}

// timed runs the measured part of a trial, which completes all of the plan's tasks.
func (t *trial) timed(ctx context.Context, run func() error) error {
	stopProfile, err := t.startProfile(ctx)
	if err != nil {
		return err
	}
	defer stopProfile()
	stopPerf, err := t.startPerf(ctx)
	if err != nil {
		return err
	}
	defer stopPerf()

	own, servers := t.cpuTimes()
	start := time.Now()
	if err := run(); err != nil {
		return err
	}
	t.recordRate(len(t.tasks), time.Since(start))
	if !t.serial {
		ownAfter, serversAfter := t.cpuTimes()
		t.figures["cpu_us"] = micros(ownAfter-own) / float64(len(t.tasks))
		t.figures["server_cpu_us"] = micros(serversAfter-servers) / float64(len(t.tasks))
	}
	return nil
}

func (t *trial) cpuTimes() (own, servers time.Duration) {
	for _, s := range t.servers {
		servers += cpuTime(s.pid)
	}
	return cpuTime(os.Getpid()), servers
}

// oneAtATime times a serial plan. The function returns once its task has completed.
func (t *trial) oneAtATime(ctx context.Context, complete func(task) error) error {
	var latencies []time.Duration
	err := t.timed(ctx, func() error {
		stop := time.Now().Add(serialBudget)
		for _, task := range t.tasks {
			start := time.Now()
			if start.After(stop) && len(latencies) >= minSamples {
				t.skipped = len(t.tasks) - len(latencies)
				break
			}
			if err := complete(task); err != nil {
				return err
			}
			latencies = append(latencies, time.Since(start))
		}
		return nil
	})
	if err == nil {
		t.recordLatencies(latencies)
	}
	return err
}

// timePeer times a peer that reports one completion for each task on the channel.
func (t *trial) timePeer(ctx context.Context, submit func([]task) error, completed <-chan int) error {
	seen := make([]bool, len(t.tasks))
	complete := func(tasks []task) error {
		for chunk := range slices.Chunk(tasks, bulkSize) {
			if err := submit(chunk); err != nil {
				return err
			}
		}
		for left := len(tasks); left > 0; {
			select {
			case n := <-completed:
				if !seen[n] { // a redelivery is not progress
					seen[n] = true
					left--
				}
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
		return nil
	}
	if t.serial {
		return t.oneAtATime(ctx, func(one task) error { return complete([]task{one}) })
	}
	return t.timed(ctx, func() error { return complete(t.tasks) })
}

func (t *trial) recordRate(tasks int, elapsed time.Duration) {
	t.figures[rateFigure] = float64(tasks) / elapsed.Seconds()
}

// recordLatencies leaves out the first tenth, in which the group and the connections warm up.
func (t *trial) recordLatencies(latencies []time.Duration) {
	warm := latencies[len(latencies)/10:]
	t.recordRate(len(warm), sum(warm))
	t.figures[p50Figure] = micros(quantile(warm, 0.5))
	t.figures["p99_us"] = micros(quantile(warm, 0.99))
	t.figures["samples"] = float64(len(warm))
}

// background runs a function until the trial closes.
func (t *trial) background(ctx context.Context, run func(context.Context) error) {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan error, 1)
	go func() { done <- run(ctx) }()
	t.onClose(func() error {
		cancel()
		return <-done
	})
}

// until calls try until it succeeds, and returns its last error if ctx ends first.
func until(ctx context.Context, try func() error) error {
	for {
		err := try()
		if err == nil {
			return nil
		}
		if ended := pause(ctx, 5*time.Millisecond); ended != nil {
			return errors.Join(ended, err)
		}
	}
}

func pause(ctx context.Context, d time.Duration) error { return await(ctx, time.After(d)) }

func await[T any](ctx context.Context, signal <-chan T) error {
	select {
	case <-signal:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// quantile returns a value that was measured. Between two middle ones it takes the lower.
func quantile[T cmp.Ordered](values []T, q float64) T {
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)-1))]
}

func sum(durations []time.Duration) (total time.Duration) {
	for _, d := range durations {
		total += d
	}
	return total
}

func micros(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

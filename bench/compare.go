package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"
)

// A cell is one system's trials on one workload, with fsync on or off.
type cell struct {
	workload string
	fsync    bool
	system   system
	tasks    int
	trials   []figures
	spent    time.Duration
	err      error
}

func (c *cell) String() string {
	return fmt.Sprintf("%s-fsync-%s-%s", c.workload, onOff(c.fsync), c.system.name)
}

// values returns what each trial measured for the figure.
func (c *cell) values(figure string) []float64 {
	values := make([]float64, len(c.trials))
	for i, trial := range c.trials {
		values[i] = trial[figure]
	}
	return values
}

func (c *cell) medians() figures {
	medians := figures{}
	for figure := range c.trials[0] {
		medians[figure] = quantile(c.values(figure), 0.5)
	}
	return medians
}

// compare runs the workload's systems in turn, round after round, so that a change in the
// machine's speed falls on all of them. A cell with a failed trial gives an error and no figures.
func (o options) compare(ctx context.Context, w workload, fsync bool, progress io.Writer) ([]*cell, error) {
	p := w.plan(max(o.tasks/w.divisor, minSamples))
	var cells []*cell
	for _, s := range w.systems {
		if fsync || !s.fsyncOnly {
			cells = append(cells, &cell{workload: w.name, fsync: fsync, system: s})
		}
	}
	var failures []error
	for round := range o.rounds {
		for i := range cells {
			c := cells[(i+round)%len(cells)]
			if c.err != nil || ctx.Err() != nil || (o.cellBudget > 0 && c.spent > o.cellBudget) {
				continue
			}
			start := time.Now()
			if c.err = o.runTrial(ctx, c, p); c.err != nil {
				failures = append(failures, fmt.Errorf("%s: %w", c, c.err))
			}
			c.spent += time.Since(start)
			fmt.Fprintf(progress, "%s, round %d: %s\n", c, round+1, c.lastTrial())
		}
	}
	return slices.DeleteFunc(cells, func(c *cell) bool { return c.err != nil || len(c.trials) == 0 }), errors.Join(failures...)
}

func (c *cell) lastTrial() string {
	if c.err != nil {
		return c.err.Error()
	}
	return c.trials[len(c.trials)-1].String()
}

func (o options) runTrial(ctx context.Context, c *cell, p plan) (err error) {
	t := &trial{plan: p, fsync: c.fsync, figures: figures{}, profile: profile{perf: o.perf, seconds: o.profileFor}}
	if o.profileDir != "" {
		if err := os.MkdirAll(o.profileDir, 0o750); err != nil {
			return err
		}
		t.profile.prefix = filepath.Join(o.profileDir, fmt.Sprint(c, "-", len(c.trials)+1))
	}
	parent, err := filepath.Abs(o.dir)
	if err != nil {
		return err
	}
	if t.dir, err = os.MkdirTemp(parent, "jetlane-bench-"); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, o.timeout, fmt.Errorf("the trial took longer than --timeout %s", o.timeout))
	defer cancel()
	runtime.GC() // the last trial's garbage is not this one's cost
	err = c.system.run(ctx, t)
	c.tasks, c.trials = len(t.tasks), append(c.trials, t.figures)
	return errors.Join(err, t.close())
}

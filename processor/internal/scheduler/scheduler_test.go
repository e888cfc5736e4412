package scheduler_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/jetlane/jetlane/processor/internal/scheduler"
)

// bench is a scheduler with one worker that takes every type.
type bench struct {
	*scheduler.Scheduler
	groups []string // of the stream's tasks
	size   int
}

func newBench(slots, budget, size int, policy scheduler.Policy) *bench {
	b := &bench{Scheduler: scheduler.New(budget, policy), size: size}
	b.SetTime(epoch)
	b.SetSlots(slots)
	b.SetWorkers([]scheduler.Worker{{ID: "w", Handlers: []scheduler.Handler{{Pattern: "*", MaxAttempts: 1}}}})
	return b
}

func (b *bench) task(seq uint64) *scheduler.Task {
	return &scheduler.Task{Ticket: &scheduler.Ticket{Seq: seq, Group: b.groups[seq-1], Stored: epoch}, Size: b.size, Body: true}
}

func (b *bench) submit(group string) {
	b.groups = append(b.groups, group)
	seq := uint64(len(b.groups))
	b.Arrive(seq, group, epoch, func() *scheduler.Task { return b.task(seq) })
}

func (b *bench) starts() (starts []scheduler.Start) {
	for {
		plan := b.Plan()
		if starts = append(starts, plan.Starts...); len(plan.Needs) == 0 {
			return starts
		}
		for _, need := range plan.Needs {
			var found []*scheduler.Task
			for seq := need.From; int(seq) <= len(b.groups) && found == nil; seq++ {
				if b.groups[seq-1] == need.Group {
					found = append(found, b.task(seq))
				}
			}
			b.Load(need, found, scheduler.Overflow)
		}
	}
}

func TestFairOrderStartsANewcomerWithinOneRound(t *testing.T) {
	const groups, depth, slots = 64, 10_000, 16
	for _, fair := range []bool{true, false} {
		b := newBench(slots, 1<<20, 500, scheduler.Policy{Fair: fair})
		for i := range groups * depth {
			b.submit(fmt.Sprint(i % groups))
		}
		running := b.starts()
		b.submit("newcomer")
		before := 0
		for ; before < 4*groups && running[len(running)-1].Group != "newcomer"; before++ {
			b.End(scheduler.End{Seq: running[0].Seq, Fence: running[0].Fence})
			running = append(running[1:], b.starts()...)
		}
		if withinRound := before <= groups; withinRound != fair {
			t.Errorf("with fair order %v, %d tasks went before the newcomer", fair, before)
		}
	}
}

func TestABlockedBacklogCostsNoMoreThanTheBudget(t *testing.T) {
	const budget = 1 << 20
	b := newBench(2, budget, 2000, scheduler.Policy{})
	for i := range 200_000 {
		group := fmt.Sprint(i % 1000)
		b.Pause(group)
		b.submit(group)
	}
	b.submit("free")
	if starts := b.starts(); len(starts) != 1 || starts[0].Group != "free" {
		t.Errorf("started %d tasks, want the free group's alone", len(starts))
	}
	if b.Cached() > budget {
		t.Errorf("%d bytes are read ahead, over the budget of %d", b.Cached(), budget)
	}
}

func TestAFloodOfRejectionsCostsNoMemory(t *testing.T) {
	b := newBench(1, 1<<20, 100, scheduler.Policy{MaxGroupBacklog: 3})
	for range 10_000 {
		b.submit("flood")
	}
	if got := b.Totals().Outcomes[scheduler.Rejected]; got != 10_000-3 {
		t.Errorf("%d tasks were rejected, want all but 3", got)
	}
	if got := len(b.Snapshot()); got > 5 {
		t.Errorf("the snapshot has %d records", got)
	}
}

func TestRewindLetsReusedSequencesRun(t *testing.T) {
	b := newBench(1, 1<<20, 100, scheduler.Policy{})
	for range 4 {
		b.submit("g")
	}
	b.Abort(b.task(4).Ticket, scheduler.Canceled)
	b.groups = b.groups[:2]
	b.Rewind(2)
	b.submit("g")
	b.submit("g")
	var ran []uint64
	for starts := b.starts(); len(starts) > 0; starts = b.starts() {
		ran = append(ran, starts[0].Seq)
		b.End(scheduler.End{Seq: starts[0].Seq, Fence: starts[0].Fence})
	}
	if fmt.Sprint(ran) != "[1 2 3 4]" || b.Leaks() != "" {
		t.Errorf("ran %v and holds %q, want [1 2 3 4] and nothing", ran, b.Leaks())
	}
}

func TestATaskRemovedBetweenAttemptsPausesItsGroup(t *testing.T) {
	b := newBench(1, 0, 100, scheduler.Policy{PauseOnFailure: true}) // with no read-ahead, a retry goes back to the stream
	b.submit("g")
	b.submit("g")
	first := b.starts()[0]
	b.End(scheduler.End{Seq: first.Seq, Fence: first.Fence, Unspent: true, Delay: time.Second, Verdict: scheduler.Verdict{Code: "later"}})
	b.groups[0] = "removed"
	b.SetTime(epoch.Add(time.Second))
	if starts := b.starts(); len(starts) > 0 {
		t.Errorf("task %d started behind a failure", starts[0].Seq)
	}
	if failed := b.Totals().Outcomes[scheduler.Failed]; failed != 1 {
		t.Errorf("%d tasks failed, want 1", failed)
	}
}

func TestTheClosestPatternWins(t *testing.T) {
	patterns := []string{"*", "a.*", "a.b", "a.b.*"}
	for taskType, want := range map[string]string{"z": "*", "a": "*", "a.c": "a.*", "a.b": "a.b", "a.bc": "a.*", "a.b.c": "a.b.*"} {
		if got := patterns[scheduler.Match(patterns, func(p string) string { return p }, taskType)]; got != want {
			t.Errorf("%q went to %q, want %q", taskType, got, want)
		}
	}
}

// A real clock's two readings disagree by a few nanoseconds, which the simulation's times cannot.
func TestRetriesComeDueByARealClock(t *testing.T) {
	b := newBench(1, 1<<20, 100, scheduler.Policy{})
	b.submit("g")
	for retries := 0; retries < 2000; {
		b.SetTime(time.Now())
		for _, s := range b.starts() {
			b.End(scheduler.End{Seq: s.Seq, Fence: s.Fence, Unspent: true, Delay: 20 * time.Microsecond, Verdict: scheduler.Verdict{Code: "later"}})
			retries++
		}
	}
	if got := b.Totals().Starts[scheduler.Overflow]; got != 2000 {
		t.Errorf("%d attempts started", got)
	}
}

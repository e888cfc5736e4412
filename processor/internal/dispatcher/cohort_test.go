package dispatcher

import (
	"testing"
	"time"

	"github.com/jetlane/jetlane/processor/internal/scheduler"
)

func TestAnEntryWaitsOnlyBrieflyAndOnlyForShortAttempts(t *testing.T) {
	const appendTime = time.Millisecond
	for name, c := range map[string]struct {
		endedBefore, endedNow int // of ten attempts each
		idle                  bool
		since                 time.Duration
		want                  bool
	}{
		"short attempts":    {endedBefore: 10, endedNow: 1, want: true},
		"long attempts":     {endedBefore: 1, endedNow: 1},
		"only a straggler":  {endedBefore: 10, endedNow: 9},
		"a free slot":       {endedBefore: 10, endedNow: 1, idle: true},
		"an append's time":  {endedBefore: 10, endedNow: 1, since: appendTime},
		"nothing to append": {endedBefore: 10},
	} {
		d := &Dispatcher{sched: scheduler.New(1, scheduler.Policy{}), now: time.Now(), gathering: new(batch)}
		if c.idle { // with no worker, it is full
			d.sched.SetWorkers([]scheduler.Worker{{ID: "w"}})
		}
		d.cohort = cohort{firstFence: 1, size: 10, ended: c.endedBefore}
		d.followCohort(&batch{cohort: cohort{firstFence: 11, size: 10}, sent: d.now.Add(-appendTime)})
		for i := range c.endedNow {
			r := new(scheduler.Result)
			d.cohort.end(11 + uint64(i))
			d.gathering.records, d.gathering.results = append(d.gathering.records, r), append(d.gathering.results, r)
		}
		d.now = d.now.Add(c.since)
		if got := d.lingering(); got != c.want {
			t.Errorf("%s: lingering is %v", name, got)
		}
	}
}

package scheduler_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/jetlane/jetlane/processor/internal/scheduler"
	"github.com/jetlane/jetlane/processor/internal/wire"
	"github.com/jetlane/jetlane/processor/processortest/history"
)

var seeds = flag.Int("seeds", 300, "how many seeds the simulation runs")

const (
	simSteps    = 600
	maxAttempts = 3
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// TestSimulation drives the scheduler through random lives of a queue. The history checker judges
// each, and a naive model checks every start and that no slot is left idle.
func TestSimulation(t *testing.T) {
	seen := map[string]int{}
	for seed := range *seeds {
		w := newWorld(t, uint64(seed), seen)
		for range simSteps {
			w.step()
		}
		w.converge()
	}
	for _, kind := range []string{"succeeded", "failed", "canceled", "expired", "rejected", "backlog_full", "worker_lost", "crash", "load", "retry first"} {
		if seen[kind] == 0 {
			t.Errorf("no seed came to %q", kind)
		}
	}
}

// A world is all that surrounds the scheduler: the stream, the journal, workers and the network.
type world struct {
	t    *testing.T
	seed uint64
	rand *rand.Rand
	seen map[string]int
	now  time.Time

	slots, budget, groups int
	policy                scheduler.Policy
	orderly               bool // one slot, and nothing that lets a younger task go first
	workers               []scheduler.Worker

	sched   *scheduler.Scheduler
	stream  []*simTask
	journal []byte
	batch   scheduler.Plan // decided, and not yet stored
	needs   []*scheduler.Need
	running []*scheduler.Progress // handlers that have not returned
	ends    []scheduler.End       // on their way

	paused map[string]bool
	first  map[string]uint64
	starts map[string][]time.Time // by group, and under "" for all
	events []history.Event
}

// simTask is a task, and what the stored records say of it.
type simTask struct {
	scheduler.Task
	progress *scheduler.Progress
	ended    bool
	promoted bool
}

func newWorld(t *testing.T, seed uint64, seen map[string]int) *world {
	r := rand.New(rand.NewPCG(seed, 1))
	w := &world{
		t: t, seed: seed, rand: r, seen: seen, now: epoch, paused: map[string]bool{}, first: map[string]uint64{}, starts: map[string][]time.Time{},
		slots: 1 + r.IntN(6), budget: 400 << r.IntN(10), groups: 1 + r.IntN(12), orderly: seed%5 == 0,
		workers: []scheduler.Worker{{ID: "all", Handlers: []scheduler.Handler{{Pattern: "*", MaxAttempts: maxAttempts}}}},
	}
	if w.orderly {
		w.slots = 1
	} else {
		w.policy = scheduler.Policy{Fair: w.chance(30), PauseOnFailure: w.chance(40)}
		if w.chance(25) {
			w.policy.Rate = scheduler.Rate{Interval: 30 * time.Millisecond, Burst: 1 + r.IntN(3)}
		}
		if w.chance(25) {
			w.policy.GroupRate = scheduler.Rate{Interval: 200 * time.Millisecond, Burst: 1 + r.IntN(3)}
		}
		if w.chance(25) {
			w.policy.MaxGroupBacklog = 2 + r.IntN(8)
		}
		w.workers = []scheduler.Worker{
			{ID: "a", Limit: r.IntN(3), Handlers: []scheduler.Handler{{Pattern: "a.*", MaxAttempts: maxAttempts}}},
			{ID: "b", Limit: r.IntN(3), Handlers: []scheduler.Handler{{Pattern: "a.x", MaxAttempts: maxAttempts}, {Pattern: "b", MaxAttempts: 1}}},
		}
	}
	w.recover()
	w.sched.SetSlots(w.slots)
	w.commit()
	return w
}

func (w *world) chance(percent int) bool { return w.rand.IntN(100) < percent }

func (w *world) delay() time.Duration { return time.Duration(w.rand.IntN(400)) * time.Millisecond }

func (w *world) group() string { return fmt.Sprint("g", w.rand.IntN(w.groups)) }

func takeAny[T any](w *world, items *[]T) (item T, ok bool) {
	if len(*items) == 0 {
		return item, false
	}
	i := w.rand.IntN(len(*items))
	item = (*items)[i]
	*items = slices.Delete(*items, i, i+1)
	return item, true
}

func (w *world) fail(format string, args ...any) {
	w.t.Helper()
	w.t.Fatalf("seed %d: %s", w.seed, fmt.Sprintf(format, args...))
}

func (w *world) record(e history.Event) {
	// A task that is run again first is out of sequence by request, so the model checks its order.
	if w.stream[e.Sequence-1].promoted {
		e.Group = ""
	}
	e.At = w.now.Sub(epoch)
	w.events = append(w.events, e)
}

func (w *world) step() {
	w.now = w.now.Add(time.Duration(w.rand.IntN(20)) * time.Millisecond)
	w.sched.SetTime(w.now)
	switch roll := w.rand.IntN(100); {
	case roll < 14:
		for range 1 + w.rand.IntN(4) {
			w.submit()
		}
	case roll < 26:
		w.read(1 + w.rand.IntN(8))
	case roll < 42:
		w.answerNeed()
	case roll < 57:
		w.finishHandler()
	case roll < 72:
		w.deliverEnd()
	case roll < 87:
		w.commit()
	case roll < 90:
		w.cancel()
	case roll < 92:
		w.sched.SetGated(w.chance(50))
	case roll < 94:
		w.snapshot()
	case roll < 95:
		w.seen["crash"]++
		w.recover()
	case roll < 96:
		w.settle()
	case w.orderly:
	case roll < 97:
		w.killWorker()
	default:
		w.steer()
	}
	w.plan()
}

func (w *world) submit() {
	task := scheduler.Task{Ticket: new(scheduler.Ticket), Size: 20 + w.rand.IntN(100), Body: true}
	task.Type = []string{"a.x", "a.y", "b"}[w.rand.IntN(3)]
	if w.chance(90) {
		task.Group = w.group()
	}
	if w.chance(15) {
		task.Deadline = w.now.Add(4 * w.delay())
	}
	if w.chance(5) && !w.orderly {
		task.NotBefore = w.now.Add(w.delay())
	}
	if w.chance(3) {
		task.Flaw = "bad"
	}
	w.store(&simTask{Task: task})
}

func (w *world) store(task *simTask) {
	task.Seq, task.Stored = uint64(len(w.stream)+1), w.now
	w.stream = append(w.stream, task)
	w.record(history.Event{Kind: history.Accepted, Sequence: task.Seq, Group: task.Group})
}

func (t *simTask) fresh() *scheduler.Task {
	return &scheduler.Task{Ticket: t.Ticket, NotBefore: t.NotBefore, Flaw: t.Flaw, Size: t.Size, Body: t.Body}
}

func (w *world) read(count int) (progressed bool) {
	for ; count > 0 && w.sched.Hungry() && int(w.sched.Read()) < len(w.stream); count-- {
		task := w.stream[w.sched.Read()]
		w.sched.Arrive(task.Seq, task.Group, task.Stored, task.fresh)
		progressed = true
	}
	return progressed
}

func (w *world) answerNeed() bool {
	need, ok := takeAny(w, &w.needs)
	if !ok {
		return false
	}
	if need.Cached && w.chance(50) {
		w.sched.Release(need)
		return true
	}
	var tasks []*scheduler.Task
	bytes := 0
	for _, task := range w.stream[need.From-1:] {
		if task.Group == need.Group && bytes <= need.Bytes && (!need.Gated || w.sched.Pending(task.Seq, task.Group)) {
			tasks, bytes = append(tasks, task.fresh()), bytes+task.Size
		}
	}
	w.seen["load"]++
	if vanished := w.sched.Load(need, tasks, scheduler.Overflow); vanished != 0 {
		w.fail("%d tasks of group %q are said to have vanished", vanished, need.Group)
	}
	return true
}

func (w *world) finishHandler() {
	p, ok := takeAny(w, &w.running)
	if !ok {
		return
	}
	end, kind := scheduler.End{Seq: p.Seq, Fence: p.Fence}, history.Ended
	if w.chance(30) {
		end.Code, end.Retry, end.Delay = scheduler.CodeHandlerError, !w.orderly && w.chance(70), w.delay()
		if end.Retry && w.chance(15) {
			end.Unspent, kind = true, history.Postponed
		}
	}
	w.record(history.Event{Kind: kind, Sequence: p.Seq, Fence: p.Fence, Process: p.Worker})
	w.ends = append(w.ends, end)
}

// deliverEnd delivers reports late, out of order and more than once: a worker repeats each until
// the stored records have settled it.
func (w *world) deliverEnd() {
	if end, ok := takeAny(w, &w.ends); ok {
		if w.chance(85) {
			w.sched.End(end)
		}
		if p := w.stream[end.Seq-1].progress; p != nil && p.Fence == end.Fence && p.Worker != "" || w.chance(20) {
			w.ends = append(w.ends, end)
		}
	}
}

func (w *world) cancel() {
	if len(w.stream) > 0 {
		w.sched.Abort(w.stream[len(w.stream)-1-w.rand.IntN(min(40, len(w.stream)))].Ticket, scheduler.Canceled)
	}
}

func (w *world) killWorker() {
	w.commit()
	id := w.workers[w.rand.IntN(len(w.workers))].ID
	w.running = slices.DeleteFunc(w.running, func(p *scheduler.Progress) bool {
		if p.Worker == id {
			w.record(history.Event{Kind: history.Ended, Sequence: p.Seq, Fence: p.Fence, Process: id})
		}
		return p.Worker == id
	})
	for _, end := range w.ends {
		w.sched.End(end)
	}
	w.sched.Lose(id)
	w.commit()
}

func (w *world) steer() {
	group := w.group()
	switch pause := w.sched.Paused(group); {
	case pause == nil && w.chance(30):
		w.sched.Pause(group)
	case pause != nil && pause.FailedSeq != 0 && w.policy.MaxGroupBacklog == 0 && w.chance(70):
		w.seen["retry first"]++
		again := &simTask{Task: scheduler.Task{Ticket: &scheduler.Ticket{Group: group, Type: "b"}, Size: 50, Body: true}, promoted: true}
		w.commit()
		w.store(again)
		w.read(w.rand.IntN(100))
		w.sched.Resume(group, again.Seq)
		w.commit()
	default:
		w.sched.Resume(group, 0)
	}
}

func (w *world) plan() {
	plan := w.sched.Plan()
	w.batch.Records, w.batch.Starts = append(w.batch.Records, plan.Records...), append(w.batch.Starts, plan.Starts...)
	w.needs = append(w.needs, plan.Needs...)
}

// commit stores the batch, through the real encoding, and only then acts on it.
func (w *world) commit() {
	w.plan()
	journal := wire.Writer(w.journal)
	for _, record := range w.batch.Records {
		journal.WriteRecord(record)
		w.observe(record)
	}
	for _, start := range w.batch.Starts {
		if start.Body == nil {
			w.fail("task %d started without its body", start.Seq)
		}
	}
	w.journal, w.batch = journal.Buffer(), scheduler.Plan{}
}

func (w *world) observe(record scheduler.Record) {
	switch r := record.(type) {
	case *scheduler.Progress:
		task := w.stream[r.Seq-1]
		if r.Worker != "" && (task.progress == nil || task.progress.Fence != r.Fence) {
			w.checkStart(task, r)
			w.running = append(w.running, r)
			w.record(history.Event{Kind: history.Started, Sequence: r.Seq, Group: r.Group, Attempt: r.Attempt, Fence: r.Fence, Process: r.Worker})
		}
		task.progress = r
	case *scheduler.Result:
		task := w.stream[r.Seq-1]
		if task.ended {
			w.fail("task %d has a second outcome", r.Seq)
		}
		task.ended, task.progress = true, nil
		w.seen[string(r.Outcome)]++
		w.seen[r.Code]++
		w.record(history.Event{Kind: history.Finished, Sequence: r.Seq, Outcome: string(r.Outcome), Attempt: r.Attempts})
	case *scheduler.Pause:
		w.paused[r.Group] = true
	case *scheduler.Resume:
		if delete(w.paused, r.Group); r.First != 0 {
			w.first[r.Group] = r.First
		}
	}
}

func (w *world) snapshot() {
	w.commit()
	journal := wire.Writer(nil)
	for _, record := range w.sched.Snapshot() {
		journal.WriteRecord(record)
	}
	w.journal = journal.Buffer()
	floor, _ := w.sched.Floor()
	if i := slices.IndexFunc(w.stream[:floor-1], func(t *simTask) bool { return !t.ended }); i >= 0 {
		w.fail("the floor %d would purge the unfinished task %d", floor, i+1)
	}
}

// recover loses all that was not stored.
func (w *world) recover() {
	records, err := wire.Reader(w.journal).ReadRecords()
	if err != nil {
		w.fail("%v", err)
	}
	w.sched, w.batch, w.needs = scheduler.New(w.budget, w.policy), scheduler.Plan{}, nil
	w.sched.SetTime(w.now)
	for _, record := range records {
		w.sched.Apply(record)
	}
	w.sched.SetWorkers(w.workers)
}

// converge stops the faults. Then every task must end, and everything that was held must come back.
func (w *world) converge() {
	for round := 0; slices.ContainsFunc(w.stream, func(t *simTask) bool { return !t.ended }); round++ {
		if round > 50*len(w.stream) {
			w.fail("task %d never ends", 1+slices.IndexFunc(w.stream, func(t *simTask) bool { return !t.ended }))
		}
		w.now = w.now.Add(100 * time.Millisecond)
		w.sched.SetTime(w.now)
		for g := range w.groups {
			w.sched.Resume(fmt.Sprint("g", g), 0)
		}
		w.settle()
		for len(w.running) > 0 {
			w.finishHandler()
		}
		for _, end := range w.ends {
			w.sched.End(end)
		}
		w.ends = nil
		w.commit()
	}
	w.settle()
	if leak := w.sched.Leaks(); leak != "" {
		w.fail("after the last task, the scheduler still holds %s", leak)
	}
	rules := history.Rules{Concurrency: w.slots, MaxAttempts: maxAttempts, StreamOrder: w.orderly, ExactOutcomes: true}
	if err := history.Check(w.events, rules); err != nil {
		w.fail("%v", err)
	}
}

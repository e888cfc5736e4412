package dispatcher

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/jetlane/jetlane/processor/internal/events"
	"github.com/jetlane/jetlane/processor/internal/journal"
	"github.com/jetlane/jetlane/processor/internal/results"
	"github.com/jetlane/jetlane/processor/internal/scheduler"
	"github.com/jetlane/jetlane/processor/internal/streams"
	"github.com/jetlane/jetlane/processor/internal/wire"
	"github.com/jetlane/jetlane/processor/internal/worker"
	"github.com/jetlane/jetlane/processor/processortest/history"
)

var seeds = flag.Int("seeds", 40, "how many seeds the protocol's simulation runs")

const (
	simLease    = wire.Lease(3 * time.Second)
	simTasks    = 150
	simSlots    = 4
	simAttempts = 3
)

// TestProtocolSurvivesLostLateAndRepeatedMessages runs real workers against the real roster in
// virtual time, over a network that misbehaves, while dispatchers come and go.
func TestProtocolSurvivesLostLateAndRepeatedMessages(t *testing.T) {
	givenAway := 0
	for seed := range *seeds {
		synctest.Test(t, func(t *testing.T) {
			n := &network{rand: rand.New(rand.NewPCG(uint64(seed), 2)), workers: map[string]*worker.Worker{}, cutUntil: map[string]time.Time{}, faulty: true}
			if err := n.run(t.Context()); err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
			givenAway += n.givenAway
		})
	}
	if givenAway == 0 {
		t.Error("no seed cut a worker off for long enough to lose its attempts")
	}
}

// network stands between the workers and the dispatcher. Its lock plays the dispatcher's loop.
type network struct {
	mu       sync.Mutex
	rand     *rand.Rand
	faulty   bool
	cutUntil map[string]time.Time
	workers  map[string]*worker.Worker
	flying   sync.WaitGroup

	d         *Dispatcher
	journal   []scheduler.Record
	history   history.Recorder
	finished  int
	givenAway int
}

func simTask(seq uint64) *scheduler.Task {
	return &scheduler.Task{Ticket: &scheduler.Ticket{Seq: seq, Group: fmt.Sprint(seq % 7)}, Body: &events.Event{Type: "t"}}
}

func (n *network) run(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	n.mu.Lock()
	for seq := uint64(1); seq <= simTasks; seq++ {
		n.history.Record(history.Event{Kind: history.Accepted, Sequence: seq, Group: simTask(seq).Group})
	}
	for _, id := range []string{"a", "b", "c"} {
		w := n.newWorker(ctx, id)
		running.Go(func() { w.Run(ctx) })
	}
	n.takeOver(time.Now())
	start := time.Now()
	for n.finished < simTasks && time.Since(start) < time.Hour {
		n.faulty = time.Since(start) < 3*time.Minute
		n.step()
	}
	left := len(n.d.sched.Running())
	n.mu.Unlock()
	stop()
	running.Wait()
	n.flying.Wait()
	if left > 0 {
		return fmt.Errorf("%d slots never came back", left)
	}
	return history.Check(n.history.Events(), history.Rules{Concurrency: simSlots, MaxAttempts: simAttempts, ExactOutcomes: true})
}

func (n *network) pause(d time.Duration) {
	n.mu.Unlock()
	time.Sleep(d)
	n.mu.Lock()
}

func (n *network) step() {
	n.pause(100 * time.Millisecond)
	n.d.readClock()
	n.d.checkRoster()
	switch roll := n.rand.IntN(1000); {
	case !n.faulty:
	case roll < 5:
		n.d = nil // it dies, with all that it had gathered
		silentSince := time.Now()
		n.pause(time.Duration(simLease))
		n.takeOver(silentSince)
	case roll < 12:
		n.cutUntil[string(rune('a'+n.rand.IntN(3)))] = time.Now().Add(time.Duration(n.rand.IntN(40)) * time.Second)
	case roll < 25:
		n.d.sched.Abort(simTask(uint64(1+n.rand.IntN(simTasks))).Ticket, scheduler.Canceled)
	}
	n.commit()
}

func (n *network) takeOver(silentSince time.Time) {
	sched := scheduler.New(1<<20, scheduler.Policy{})
	for _, r := range n.journal {
		sched.Apply(r)
	}
	sched.SetSlots(simSlots)
	for seq := uint64(1); seq <= simTasks; seq++ {
		sched.Arrive(seq, simTask(seq).Group, time.Time{}, func() *scheduler.Task { return simTask(seq) })
	}
	// The connection is never used: it only gives the default size of a message.
	cfg := &Config{ID: "dispatcher", Lease: simLease, Log: slog.New(slog.DiscardHandler), Store: &streams.Store{Conn: new(nats.Conn)}}
	n.d = newDispatcher(cfg, n, sched, &journal.Writer{Header: journal.Header{Epoch: uint64(time.Now().UnixMicro())}, Sent: time.Now()}, results.NewCopier(cfg.Store, 0, cfg.Log))
	n.d.adopt(silentSince)
}

func (n *network) commit() {
	d := n.d
	d.gather(d.sched.Plan())
	b := d.gathering
	n.journal, d.gathering, d.ledger.sent = append(n.journal, b.records...), new(batch), d.now
	for _, record := range b.records {
		switch r := record.(type) {
		case *scheduler.Result:
			n.finished++
			n.history.Record(history.Event{Kind: history.Finished, Sequence: r.Seq, Outcome: string(r.Outcome), Attempt: r.Attempts})
		case *scheduler.Progress:
			if r.Worker == "" && strings.Contains(r.LastError, "was lost") {
				n.givenAway++
			}
		}
	}
	for id, o := range b.orders {
		d.order(id, o)
	}
}

// carry delivers a message never, once or twice, and some of the time later than a permit lasts.
func (n *network) carry(worker string, arrive func()) {
	copies := 1
	if n.faulty {
		copies = []int{0, 1, 1, 1, 1, 2}[n.rand.IntN(6)]
	}
	for ; copies > 0 && !time.Now().Before(n.cutUntil[worker]); copies-- {
		delay := time.Duration(n.rand.IntN(50)) * time.Millisecond
		if n.faulty && n.rand.IntN(10) == 0 {
			delay *= 600
		}
		n.flying.Go(func() {
			time.Sleep(delay)
			arrive()
		})
	}
}

func (n *network) announce() {}

func (n *network) deliver(id string, o *wire.Orders) {
	message, w := o.Marshal(), n.workers[id]
	n.carry(id, func() {
		if o, err := wire.ReadOrders(message); err == nil {
			w.Receive(o)
		}
	})
}

func (n *network) report(r *wire.Report) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for message := range r.Marshal(200) {
		message = slices.Clone(message)
		n.carry(r.Worker, func() {
			n.mu.Lock()
			defer n.mu.Unlock()
			if r, err := wire.ReadReport(message); err == nil && n.d != nil {
				n.d.readClock()
				n.d.hear(r)
			}
		})
	}
}

func (n *network) newWorker(ctx context.Context, id string) *worker.Worker {
	handle := func(ctx context.Context, s *wire.Start) (string, []byte, error) {
		e := history.Event{Kind: history.Started, Process: id, Sequence: s.Seq, Group: s.Group, Attempt: s.Attempt, Fence: s.Fence}
		n.history.Record(e)
		e.Kind = history.Ended
		defer n.history.Record(e)
		n.mu.Lock()
		work, fails := time.Duration(n.rand.ExpFloat64()*float64(4*time.Second)), n.rand.IntN(10) == 0
		if n.rand.IntN(10) == 0 {
			work += 2 * simLease.Permit()
		}
		n.mu.Unlock()
		select {
		case <-time.After(work):
		case <-ctx.Done():
			time.Sleep(simLease.Grace() - time.Second) // as slow to stop as it may be
			fails = true
		}
		if fails {
			return "", nil, errors.New("failed")
		}
		return "", nil, nil
	}
	n.workers[id] = worker.New(ctx, worker.Config{
		ID: id, Lease: simLease, DrainTimeout: time.Minute, Log: slog.New(slog.DiscardHandler), Admitted: make(chan struct{}), Send: n.report,
		Handlers:  []worker.Handler{{Pattern: "*", MaxAttempts: simAttempts, Backoff: time.Second, MaxBackoff: time.Second, Run: handle}},
		MaxResult: func() int { return 1 << 20 },
		Connected: func() error { return nil },
		Fetch:     func(context.Context, uint64) (*events.Event, error) { return &events.Event{Type: "t"}, nil },
	})
	return n.workers[id]
}

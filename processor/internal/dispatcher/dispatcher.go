// Package dispatcher runs a queue's scheduler against the real world. One process at a time is
// the dispatcher; the others stand by.
//
// One goroutine owns the scheduler. What it decides gathers in a batch while the previous batch
// is appended to the journal, and nobody hears of a decision before its batch is stored.
package dispatcher

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/singleflight"

	"github.com/jetlane/jetlane/processor/internal/events"
	"github.com/jetlane/jetlane/processor/internal/janitor"
	"github.com/jetlane/jetlane/processor/internal/journal"
	"github.com/jetlane/jetlane/processor/internal/results"
	"github.com/jetlane/jetlane/processor/internal/scheduler"
	"github.com/jetlane/jetlane/processor/internal/wake"
	"github.com/jetlane/jetlane/processor/internal/wire"
)

// ErrStopped means that this process is no longer the dispatcher, and the next one should be asked.
var ErrStopped = errors.New("the dispatcher has stopped")

// A courier reaches the queue's processes, and may lose what it carries.
type courier interface {
	deliver(worker string, o *wire.Orders)
	// announce makes workers report and standbys look at the journal.
	announce()
}

// Dispatcher is one term of office.
type Dispatcher struct {
	*Config
	workers courier
	since   time.Time
	journal *journal.Writer
	copier  *results.Copier
	janitor *janitor.Janitor

	ctx       context.Context // ends with the term
	end       context.CancelCauseFunc
	helpers   sync.WaitGroup
	canceling singleflight.Group
	inbox     chan func()
	arrivals  chan []events.Message
	appends   chan *batch
	appended  chan *batch

	// The rest belongs to the loop.
	sched     *scheduler.Scheduler
	stencil   events.Stencil
	now       time.Time
	gathering *batch
	appending bool
	cohort    cohort
	ledger    ledger
	roster    roster
	routes    routes
	watchers  map[uint64]*watchers
	alarms    alarms
}

func newDispatcher(cfg *Config, workers courier, sched *scheduler.Scheduler, w *journal.Writer, copier *results.Copier) *Dispatcher {
	d := &Dispatcher{
		Config: cfg, workers: workers, since: time.Now(), journal: w, copier: copier, janitor: janitor.New(cfg.Store, copier, cfg.Log),
		inbox: make(chan func(), 256), arrivals: make(chan []events.Message, 1), appends: make(chan *batch, 1), appended: make(chan *batch, 1),
		sched: sched, now: time.Now(), gathering: new(batch), watchers: map[uint64]*watchers{}, alarms: newAlarms(),
		ledger: ledger{sent: w.Sent, changed: true},
		roster: roster{epoch: w.Epoch, members: map[string]*member{}},
	}
	d.ctx, d.end = context.WithCancelCause(context.Background())
	return d
}

// run dispatches until it is deposed or fails, or until the context ends and it has handed over.
func (d *Dispatcher) run(ctx context.Context) error {
	defer d.helpers.Wait()
	defer d.end(ErrStopped)
	reports, err := d.Store.Conn.Subscribe(d.reportSubject(), func(m *nats.Msg) {
		if r, err := wire.ReadReport(m.Data); err == nil {
			d.post(func() { d.hear(r) })
		}
	})
	if err != nil {
		return err
	}
	defer func() { _ = reports.Unsubscribe() }()
	if err := d.openRoutes(); err != nil {
		return err
	}
	defer d.closeRoutes()
	defer d.unwatchAll()
	stopServing, err := d.Serve(d)
	if err != nil {
		return err
	}

	from, mark := d.sched.Read()+1, d.sched.Mark()
	d.spawn(func() error { return d.read(from, mark) })
	d.spawn(func() error { return d.copier.Run(d.ctx) })
	d.spawn(func() error { d.janitor.Run(d.ctx); return nil })
	d.spawn(d.write)
	d.workers.announce()

	resign := make(chan struct{})
	d.spawn(func() error {
		select {
		case <-ctx.Done():
		case <-d.ctx.Done():
		}
		stopServing()
		close(resign)
		return nil
	})
	d.loop(resign)
	if d.ctx.Err() == nil {
		d.resign()
	}
	return context.Cause(d.ctx)
}

// spawn runs a helper, whose error ends the term.
func (d *Dispatcher) spawn(help func() error) {
	d.helpers.Go(func() {
		if err := help(); err != nil {
			d.end(err)
		}
	})
}

// post has the loop run f, unless the term ends first.
func (d *Dispatcher) post(f func()) {
	select {
	case d.inbox <- f:
	case <-d.ctx.Done():
	}
}

func (d *Dispatcher) loop(stop <-chan struct{}) {
	interval := d.Lease.Beat() / 4
	tickAt := time.Now().Add(interval)
	alarm := wake.NewAlarm()
	defer alarm.Stop()
	defer context.AfterFunc(d.ctx, alarm.Raise)()
	for d.ctx.Err() == nil {
		var arrivals <-chan []events.Message
		if d.sched.Hungry() && !d.crowded() {
			arrivals = d.arrivals
		}
		select {
		case f := <-d.inbox:
			d.readClock()
			f()
		case msgs := <-arrivals:
			d.readClock()
			d.arrive(msgs)
		case b := <-d.appended:
			d.readClock()
			d.publish(b)
		case <-d.copier.Moved():
			d.readClock()
		case <-alarm.Signal:
			d.readClock()
		case <-stop:
			return
		}
		for range len(d.inbox) {
			(<-d.inbox)()
		}
		if !d.now.Before(tickAt) {
			tickAt = d.now.Add(interval)
			d.tick()
		}
		wait := tickAt.Sub(d.now)
		if due := d.plan(); !due.IsZero() {
			wait = min(wait, due.Sub(d.now))
		}
		if d.lingering() {
			wait = min(wait, d.cohort.awaitUntil.Sub(d.now))
		}
		alarm.RingWithin(wait, d.now)
		d.commit()
	}
}

func (d *Dispatcher) readClock() {
	d.now = time.Now()
	d.sched.SetTime(d.now)
}

func (d *Dispatcher) tick() {
	d.checkRoster()
	d.tickRoutes()
	d.checkUnhandled()
	d.checkCrowding()
}

// plan gathers the scheduler's decisions, and returns when it next wants to make some.
func (d *Dispatcher) plan() time.Time {
	d.sched.SetStalled(d.stalled())
	for {
		plan := d.sched.Plan()
		d.gather(plan)
		for _, need := range plan.Needs {
			d.fetch(need)
		}
		if len(plan.Needs) == 0 { // a route may have answered at once
			return plan.Wake
		}
	}
}

// Package worker runs the attempts that a dispatcher gives it, in its own process or another.
//
// It runs a handler only under a permit, and holds each attempt until the dispatcher settles it.
// Any message may be lost, late or repeated: the heartbeat lists what is held, which repairs that.
package worker

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"sync"
	"time"

	"github.com/jetlane/jetlane/processor/internal/events"
	"github.com/jetlane/jetlane/processor/internal/scheduler"
	"github.com/jetlane/jetlane/processor/internal/wake"
	"github.com/jetlane/jetlane/processor/internal/wire"
)

// Config describes a worker.
type Config struct {
	ID           string
	Handlers     []Handler
	Limit        int
	Policy       scheduler.Policy
	Slots        int // the limit to ask for once, or 0
	Lease        wire.Lease
	DrainTimeout time.Duration
	MaxResult    func() int
	Log          *slog.Logger
	// Admitted is closed when a dispatcher has first answered.
	Admitted chan<- struct{}
	// Send passes a report to the dispatcher, or loses it.
	Send func(*wire.Report)
	// Fetch gets a task that came without its event.
	Fetch func(ctx context.Context, seq uint64) (*events.Event, error)
	// Connected says whether a dispatcher could be heard from at all.
	Connected func() error
}

// Worker is one process's worker.
type Worker struct {
	Config
	born     time.Time
	base     context.Context
	outgoing wake.Signal
	changed  wake.Signal
	runners  *runners

	mu       sync.Mutex
	held     map[uint64]*attempt // by fence
	running  int
	ended    []*attempt // and not yet reported
	beatDue  bool
	epoch    uint64
	serial   uint64
	permit   time.Duration // since born
	expiry   *time.Timer
	draining bool
	released bool
	stopping bool // no handler may run any more
	stopped  bool
}

// New returns a worker whose handlers get the values of ctx, but not its end.
func New(ctx context.Context, cfg Config) *Worker {
	w := &Worker{
		Config: cfg, born: time.Now(), base: context.WithoutCancel(ctx), held: map[uint64]*attempt{},
		outgoing: wake.NewSignal(), changed: wake.NewSignal(),
	}
	w.runners = newRunners(w.run)
	w.expiry = time.AfterFunc(time.Hour, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.checkPermit()
	})
	w.expiry.Stop()
	return w
}

// Health returns an error if no dispatcher has been heard from for a lease.
func (w *Worker) Health() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.draining:
		return errors.New("shutting down")
	case w.silence() > time.Duration(w.Lease):
		return errors.New("no dispatcher is answering")
	}
	return nil
}

func (w *Worker) now() time.Duration { return time.Since(w.born) }

// silence is the age of the last sign of life from a dispatcher.
func (w *Worker) silence() time.Duration { return w.now() - (w.permit - w.Lease.Permit()) }

// Beat sends a heartbeat now, for a dispatcher that has just taken over.
func (w *Worker) Beat() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.beatDue = true
	w.outgoing.Raise()
}

// Run reports to the dispatcher until the context ends, and then until it has drained.
func (w *Worker) Run(ctx context.Context) {
	defer w.stop()
	drained := make(chan struct{})
	context.AfterFunc(ctx, func() {
		w.drain()
		close(drained)
	})
	ticker := time.NewTicker(w.Lease.Beat())
	defer ticker.Stop()
	for w.Beat(); ; {
		select {
		case <-ticker.C:
			w.Beat()
		case <-w.outgoing:
			runtime.Gosched() // attempts that began together tend to end together, and can share an entry
			w.flush()
		case <-drained:
			return
		}
	}
}

func (w *Worker) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.expiry.Stop()
	w.runners.dismiss()
	w.stopped = true
}

func (w *Worker) flush() {
	if r := w.report(); r.Heartbeat != nil || len(r.Ends) > 0 {
		w.Send(r)
	}
}

func (w *Worker) report() *wire.Report {
	w.mu.Lock()
	defer w.mu.Unlock()
	r := &wire.Report{Worker: w.ID, Ends: make([]scheduler.End, len(w.ended))}
	for i, a := range w.ended {
		r.Ends[i] = a.end
	}
	clear(w.ended)
	w.ended = w.ended[:0]
	if !w.beatDue {
		return r
	}
	w.beatDue, r.Ends = false, nil
	r.Heartbeat = &wire.Heartbeat{Sent: w.now(), Limit: w.Limit, Policy: w.Policy, Slots: w.Slots, Draining: w.draining}
	for _, h := range w.Handlers {
		r.Heartbeat.Handlers = append(r.Heartbeat.Handlers, scheduler.Handler{Pattern: h.Pattern, MaxAttempts: h.MaxAttempts})
	}
	for _, a := range w.held {
		r.Heartbeat.Held = append(r.Heartbeat.Held, a.Claim)
		if a.ended {
			r.Ends = append(r.Ends, a.end)
		}
	}
	return r
}

// Receive carries out a dispatcher's orders. It does not block.
func (w *Worker) Receive(o *wire.Orders) {
	w.mu.Lock()
	defer w.mu.Unlock()
	// Late orders count as lost. Otherwise a start could come after its own settlement, and run again.
	if w.stopped || o.Epoch < w.epoch || o.Epoch == w.epoch && o.Serial <= w.serial {
		return
	}
	w.epoch, w.serial = o.Epoch, o.Serial
	w.checkPermit()
	// A start runs only under the permit that it came with: past that, it may have been given away.
	var starts []*attempt
	if left := o.Until - w.now(); left > 0 {
		w.extendPermit(o.Until, left)
		starts = w.hold(o.Starts)
	}
	for _, i := range o.Interrupts {
		if a := w.held[i.Fence]; a != nil {
			a.interrupt(abortCause(i.Outcome))
		}
	}
	for _, fence := range o.Settled {
		if a := w.held[fence]; a != nil && !a.ended {
			a.interrupt(ErrInterrupted)
		}
		delete(w.held, fence)
	}
	w.runners.launch(starts)
	w.released = o.Released || w.released && len(starts) == 0
	w.changed.Raise()
}

func (w *Worker) extendPermit(until, left time.Duration) {
	if w.permit == 0 {
		w.Slots = 0
		close(w.Admitted)
	}
	if until > w.permit {
		w.permit = until
		w.expiry.Reset(left)
	}
}

func (w *Worker) hold(starts []wire.Start) []*attempt {
	fresh := make([]*attempt, 0, len(starts))
	for _, s := range starts {
		if w.held[s.Fence] != nil {
			continue
		}
		a := &attempt{Start: s}
		a.ctx, a.interrupt = context.WithCancelCause(w.base)
		if w.stopping {
			a.interrupt(ErrInterrupted)
		}
		w.held[s.Fence] = a
		w.running++
		fresh = append(fresh, a)
	}
	return fresh
}

func (w *Worker) checkPermit() {
	if w.now() >= w.permit && w.interruptAll() {
		w.Log.Warn("interrupted the running tasks: no dispatcher has answered", "for", w.Lease.Permit())
	}
}

func (w *Worker) interruptAll() (interrupted bool) {
	for _, a := range w.held {
		interrupted = interrupted || a.ctx.Err() == nil
		a.interrupt(ErrInterrupted)
	}
	return interrupted
}

func (w *Worker) finish(a *attempt, end scheduler.End) {
	a.interrupt(nil)
	end.Seq, end.Fence = a.Seq, a.Fence
	w.mu.Lock()
	a.end, a.ended = end, true
	w.ended = append(w.ended, a)
	w.running--
	last := w.running == 0
	w.mu.Unlock()
	if last {
		w.flush() // there is nothing to wait for
	} else {
		w.outgoing.Raise()
	}
}

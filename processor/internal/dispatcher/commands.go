package dispatcher

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/jetlane/jetlane/processor/internal/scheduler"
	"github.com/jetlane/jetlane/processor/internal/wire"
)

// A dispatcher's exported methods may be called from any goroutine. They fail once the term is over.

const parallelGets = 8

// Context ends with the term.
func (d *Dispatcher) Context() context.Context { return d.ctx }

// Fail ends the term, after which this process stands for the next.
func (d *Dispatcher) Fail(err error) { d.end(err) }

// look runs f in the loop.
func (d *Dispatcher) look(f func()) error {
	return d.wait(func(done func()) { f(); done() })
}

// decide runs f in the loop, and returns when all that it did or saw is stored.
func (d *Dispatcher) decide(f func()) error {
	return d.wait(func(done func()) { f(); d.afterCommit(done) })
}

func (d *Dispatcher) wait(f func(done func())) error {
	done := make(chan struct{})
	d.post(func() { f(func() { close(done) }) })
	select {
	case <-done:
		return nil
	case <-d.ctx.Done():
		return ErrStopped
	}
}

func inParallel[T any](items []T, f func(T) error) error {
	var g errgroup.Group
	g.SetLimit(parallelGets)
	for _, item := range items {
		g.Go(func() error { return f(item) })
	}
	return g.Wait()
}

// SetConcurrency changes the queue's limit.
func (d *Dispatcher) SetConcurrency(slots int) error {
	return d.decide(func() { d.setSlots(slots, "request") })
}

// Pause stops a group.
func (d *Dispatcher) Pause(group string) error {
	return d.decide(func() { d.sched.Pause(group) })
}

// Paused returns a group's pause, or nil.
func (d *Dispatcher) Paused(group string) (p *scheduler.Pause, err error) {
	var found *scheduler.Pause
	if err := d.decide(func() { found = d.sched.Paused(group) }); err != nil {
		return nil, err
	}
	return found, nil
}

// Resume lets a group go on, with the task that first names, if not 0, ahead of the others.
// It reports false, and the group stays paused, if that task has ended.
func (d *Dispatcher) Resume(group string, first uint64) (bool, error) {
	var resumed bool
	if err := d.decide(func() { resumed = d.sched.Resume(group, first) }); err != nil {
		return false, err
	}
	return resumed, nil
}

// Abort cancels or expires tasks by sequence, all at once, and returns how many had not finished.
func (d *Dispatcher) Abort(refs []wire.Ref, outcome scheduler.Outcome) (int, error) {
	tickets, err := d.tickets(refs)
	if err != nil {
		return 0, err
	}
	return d.abort(tickets, outcome)
}

// tickets returns those of the tasks that have not finished, from memory or from the stream.
func (d *Dispatcher) tickets(refs []wire.Ref) ([]*scheduler.Ticket, error) {
	var tickets []*scheduler.Ticket
	var unloaded []wire.Ref
	err := d.look(func() {
		for _, ref := range refs {
			if t := d.sched.Ticket(ref.Seq, ref.Group); t != nil {
				tickets = append(tickets, t)
			} else if d.sched.Pending(ref.Seq, ref.Group) {
				unloaded = append(unloaded, ref)
			}
		}
	})
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	err = inParallel(unloaded, func(ref wire.Ref) error {
		m, err := d.Store.Tasks.Get(d.ctx, ref.Seq)
		if m != nil && m.Subject == d.Store.Queue.Submit(ref.Group) {
			mu.Lock()
			defer mu.Unlock()
			tickets = append(tickets, d.Rules.Task(m).Ticket)
		}
		return err
	})
	return tickets, err
}

func (d *Dispatcher) abort(tickets []*scheduler.Ticket, outcome scheduler.Outcome) (int, error) {
	count := 0
	err := d.decide(func() {
		for _, t := range tickets {
			if d.sched.Abort(t, outcome) {
				count++
			}
		}
	})
	if err != nil {
		return 0, err
	}
	return count, nil
}

// CancelGroup cancels every unfinished task of a group, and starts none of them meanwhile.
// A caller that tires of waiting and asks again gets the same answer.
func (d *Dispatcher) CancelGroup(group string) (int, error) {
	total, err, _ := d.canceling.Do(group, func() (any, error) { return d.cancelGroup(group) })
	return total.(int), err
}

func (d *Dispatcher) cancelGroup(group string) (total int, err error) {
	var from uint64
	var release func()
	if err := d.look(func() { from, release = d.sched.Next(group), d.sched.Hold(group) }); err != nil {
		return 0, err
	}
	defer d.post(release)
	const chunk = 1024
	var tickets []*scheduler.Ticket
	flush := func() error {
		count, err := d.abort(tickets, scheduler.Canceled)
		total, tickets = total+count, nil
		if err != nil {
			return err
		}
		return d.copier.Flush(d.ctx)
	}
	for m, err := range d.Store.Tasks.Walk(d.ctx, d.Store.Queue.Submit(group), from) {
		if err == nil {
			if tickets = append(tickets, d.Rules.Task(m).Ticket); len(tickets) == chunk {
				err = flush()
			}
		}
		if err != nil {
			return total, err
		}
	}
	err = flush()
	return total, err
}

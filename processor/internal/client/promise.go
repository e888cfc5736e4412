package client

import (
	"context"
	"fmt"
	"time"

	"github.com/jetlane/jetlane/processor/internal/scheduler"
	"github.com/jetlane/jetlane/processor/internal/wire"
	"github.com/jetlane/jetlane/subjects"
)

// expirySlack gives the dispatcher time to expire the tasks that it has in memory unasked.
const expirySlack = 20 * time.Millisecond

// Promise follows one task.
type Promise struct {
	Group, ID string

	client    *Client
	task      *Submission // until it is stored
	size      int
	timer     *time.Timer
	abort     scheduler.Outcome
	sending   bool
	untracked bool
	watch     bool // the task's own inbox is someone else's

	duplicate bool
	repeat    bool // a duplicate, and not through this client's own resend
	resolved  bool
	seq       uint64
	twin      *Promise // for the same sequence
	result    *scheduler.Result
	err       error

	// Made when someone waits: most promises never need them.
	accepted, done chan struct{}
}

var closed = make(chan struct{})

func init() { close(closed) }

func (p *Promise) channel(ch *chan struct{}, reached func() bool) <-chan struct{} {
	p.client.mu.Lock()
	defer p.client.mu.Unlock()
	if reached() {
		return closed
	}
	if *ch == nil {
		*ch = make(chan struct{})
	}
	return *ch
}

func release(ch *chan struct{}) {
	if *ch != nil {
		close(*ch)
		*ch = nil
	}
}

// wait prefers the channel to a context that has ended too.
func wait(ctx context.Context, ch <-chan struct{}) error {
	if ch == closed {
		return nil
	}
	select {
	case <-ch:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Done is closed when the promise has a result or an error.
func (p *Promise) Done() <-chan struct{} {
	return p.channel(&p.done, func() bool { return p.resolved })
}

// Stored waits until the task is stored, and returns its sequence; or until it is known that it
// will not be, and returns 0. Then [Promise.Result] says why.
func (p *Promise) Stored(ctx context.Context) (seq uint64, duplicate bool, err error) {
	if err := wait(ctx, p.channel(&p.accepted, func() bool { return p.seq != 0 || p.resolved })); err != nil {
		return 0, false, err
	}
	return p.seq, p.duplicate, nil
}

// Queue is the task's.
func (p *Promise) Queue() subjects.Queue { return p.client.Store.Queue }

// Seq is 0 until the task is stored.
func (p *Promise) Seq() uint64 {
	p.client.mu.Lock()
	defer p.client.mu.Unlock()
	return p.seq
}

// Result waits for the task's result.
func (p *Promise) Result(ctx context.Context) (*scheduler.Result, error) {
	if err := wait(ctx, p.Done()); err != nil {
		return nil, err
	}
	return p.result, p.err
}

// Cancel returns when the dispatcher has stored the cancel.
func (p *Promise) Cancel(ctx context.Context) error {
	p.client.Abort(scheduler.Canceled, p) // this goes on if the context ends
	seq, _, err := p.Stored(ctx)
	if err != nil || seq == 0 || p.Done() == closed && p.result != nil {
		return err
	}
	return p.client.Request(ctx, "cancel", wire.CancelRequest{Tasks: []wire.Ref{p.ref()}}, new(wire.CancelResponse))
}

// Forget stops following the task, and leaves it alone.
func (p *Promise) Forget() {
	c := p.client
	c.mu.Lock()
	defer c.mu.Unlock()
	if p.untracked = true; p.seq == 0 || p.resolved {
		return
	}
	first := c.pending.get(p.seq)
	link := &first
	for *link != p {
		link = &(*link).twin
	}
	*link = p.twin
	c.pending.swap(p.seq, first)
	p.resolve(nil, errForgotten)
}

var errForgotten = fmt.Errorf("the future was forgotten: %w", ErrClosed)

func (p *Promise) ref() wire.Ref {
	return wire.Ref{Seq: p.seq, Group: p.Group, ID: p.ID, Watch: p.watch}
}

func (p *Promise) expire() { p.client.Abort(scheduler.Expired, p) }

// giveUp ends a task that was never stored, and so has no result but this one.
func (p *Promise) giveUp(outcome scheduler.Outcome) {
	p.resolve(&scheduler.Result{
		Ticket:  &scheduler.Ticket{Group: p.Group, ID: p.ID, Type: p.task.Event.Type},
		Verdict: scheduler.Verdict{Code: string(outcome), Message: "the task ended before it was sent"},
		Outcome: outcome, Time: time.Now(),
	}, nil)
}

func (p *Promise) resolve(r *scheduler.Result, err error) {
	if p.resolved {
		return
	}
	p.resolved, p.result, p.err, p.task = true, r, err, nil
	if p.timer != nil {
		p.timer.Stop()
	}
	release(&p.accepted)
	release(&p.done)
}

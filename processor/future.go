package processor

import (
	"context"
	"errors"
	"time"

	"github.com/jetlane/jetlane/processor/internal/client"
	"github.com/jetlane/jetlane/processor/internal/scheduler"
	"github.com/jetlane/jetlane/processor/internal/wire"
	"github.com/jetlane/jetlane/subjects"
)

// Future is a task's result to come. It is safe for concurrent use. Giving up a wait leaves the task alone.
type Future[T any] struct{ promise client.Promise }

// ID is the task's id.
func (f *Future[T]) ID() string { return f.promise.ID }

// Group is the task's group.
func (f *Future[T]) Group() string { return f.promise.Group }

// Sequence is the task's place in its stream, or 0 until it is accepted.
func (f *Future[T]) Sequence() uint64 { return f.promise.Seq() }

// Done is closed when [Future.Await] would no longer wait.
func (f *Future[T]) Done() <-chan struct{} { return f.promise.Done() }

// Accepted waits until the task is stored, or says why it will not be.
func (f *Future[T]) Accepted(ctx context.Context) error {
	seq, _, err := f.promise.Stored(ctx)
	if err != nil || seq != 0 {
		return err
	}
	r, err := f.promise.Result(ctx)
	if err != nil {
		return err
	}
	return newResult(f.promise.Queue(), r).Err()
}

// Await waits for the task's output. Any outcome but success is a [*TaskError].
func (f *Future[T]) Await(ctx context.Context) (T, error) {
	var value T
	r, err := f.wait(ctx)
	if err != nil {
		return value, err
	}
	if r.Outcome != scheduler.Succeeded {
		return value, newResult(f.promise.Queue(), r).Err()
	}
	err = decode(Output{r.ContentType, r.Output}, &value)
	return value, err
}

// Result waits for the task's result, whatever its outcome.
func (f *Future[T]) Result(ctx context.Context) (*Result, error) {
	r, err := f.wait(ctx)
	if err != nil {
		return nil, err
	}
	return newResult(f.promise.Queue(), r), nil
}

func (f *Future[T]) wait(ctx context.Context) (*scheduler.Result, error) {
	if inHandler(ctx, f.promise.Queue()) {
		return nil, ErrWouldDeadlock
	}
	return f.promise.Result(ctx)
}

func inHandler(ctx context.Context, queue subjects.Queue) bool {
	return ctx.Value(handlerKey{queue}) != nil
}

// Cancel ends the task if it waits, and interrupts it if it runs. It returns once that is stored,
// and does nothing to a task that has finished. A task that has not been sent yet never is.
func (f *Future[T]) Cancel(ctx context.Context) error { return f.promise.Cancel(ctx) }

// Forget frees the client from following a task whose result nobody will await. The task goes on.
func (f *Future[T]) Forget() { f.promise.Forget() }

// Attach is [Definition.Attach] for any task.
func (c *Client) Attach(ctx context.Context, group, id string) (*Future[Output], error) {
	return attach[Output](ctx, c, group, id)
}

func attach[T any](ctx context.Context, c *Client, group, id string) (*Future[T], error) {
	ref := wire.Ref{Group: group, ID: id}
	r, err := c.Result(ctx, group, id)
	if apiErr, ok := errors.AsType[*client.APIError](err); ok && errors.Is(err, ErrPending) {
		ref.Seq = apiErr.Seq
		return follow[T](c, ref, nil)
	}
	if err != nil {
		return nil, err
	}
	return follow[T](c, ref, r.record())
}

func follow[T any](c *Client, ref wire.Ref, r *scheduler.Result) (*Future[T], error) {
	f := new(Future[T])
	if err := c.core.Follow(&f.promise, ref, r); err != nil {
		return nil, err
	}
	return f, nil
}

// Reply is what became of one of several tasks.
type Reply[Out any] struct {
	// Value is the task's output, if Err is nil.
	Value Out
	// Err is what [Future.Await] would return.
	Err error
}

// AwaitAll waits for several futures, and returns their replies in the same order. If the context
// ends first it returns that error too, as do the replies of the unfinished tasks.
func AwaitAll[Out any](ctx context.Context, futures ...*Future[Out]) ([]Reply[Out], error) {
	replies := make([]Reply[Out], len(futures))
	var cut error
	for i, f := range futures {
		reply := &replies[i]
		if reply.Value, reply.Err = f.Await(ctx); errors.Is(reply.Err, ErrWouldDeadlock) || reply.Err != nil && reply.Err == ctx.Err() { //nolint:errorlint // the wait's own error, not a task's
			cut = reply.Err
		}
	}
	return replies, cut
}

// Call is one of the tasks of [Definition.CallAll].
type Call[In any] struct {
	// Group is "" for no order.
	Group string
	// Data is the task's input.
	Data In
	// Options are as for [Definition.Submit].
	Options []SubmitOption
}

// Call submits a task and waits for its output. It owns the task: the context's deadline becomes
// the task's, even if this process dies, and the context's end cancels it.
func (d Definition[In, Out]) Call(ctx context.Context, c *Client, group string, in In, opts ...SubmitOption) (Out, error) {
	replies, _ := d.CallAll(ctx, c, []Call[In]{{Group: group, Data: in, Options: opts}})
	return replies[0].Value, replies[0].Err
}

// CallAll is [Definition.Call] for several tasks, and replies as [AwaitAll] does. When the context
// ends it returns at once with what has finished; the running tasks are interrupted, and the
// others never start.
func (d Definition[In, Out]) CallAll(ctx context.Context, c *Client, calls []Call[In]) ([]Reply[Out], error) {
	refusal := ctx.Err()
	if inHandler(ctx, c.core.Store.Queue) {
		refusal = ErrWouldDeadlock
	}
	replies, futures := make([]Reply[Out], len(calls)), make([]*Future[Out], len(calls))
	deadline, hasDeadline := ctx.Deadline()
	expiry := []SubmitOption{WithDeadline(deadline)}
	broken := map[string]bool{}
	for i, call := range calls {
		switch {
		case refusal != nil:
			replies[i].Err = refusal
		case broken[call.Group]:
			replies[i].Err = ErrPredecessorFailed
		default:
			futures[i], replies[i].Err = d.Submit(ctx, c, call.Group, call.Data, append(expiry[:1:1], call.Options...)...)
			broken[call.Group] = replies[i].Err != nil && call.Group != ""
		}
	}
	var unfinished []*client.Promise
	for i, f := range futures {
		if f != nil {
			if replies[i].Value, replies[i].Err = f.Await(ctx); replies[i].Err != nil {
				unfinished = append(unfinished, &f.promise)
			}
		}
	}
	// The tasks' deadline can be noticed a moment before the context's.
	switch overdue := hasDeadline && !time.Now().Before(deadline); {
	case len(unfinished) == 0 || ctx.Err() == nil && !overdue:
		return replies, refusal
	case !overdue:
		c.core.Abort(scheduler.Canceled, unfinished...)
		return replies, ctx.Err()
	}
	c.core.Abort(scheduler.Expired, unfinished...)
	return replies, context.DeadlineExceeded
}

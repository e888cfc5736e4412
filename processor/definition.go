package processor

import (
	"context"
	"fmt"

	"github.com/jetlane/jetlane/processor/internal/client"
	"github.com/jetlane/jetlane/processor/internal/events"
	"github.com/jetlane/jetlane/processor/internal/scheduler"
	"github.com/jetlane/jetlane/processor/internal/worker"
)

// Definition ties a type of task to its input and output, for submitters and handlers to share.
type Definition[In, Out any] struct{ eventType string }

// Define names a type of task. Input and output travel as JSON, except that a []byte is passed
// as it is, and a string takes any data that is not a JSON string as text. No data is the zero value.
func Define[In, Out any](eventType string) Definition[In, Out] { return Definition[In, Out]{eventType} }

// Handle registers the handler for the type, as [Processor.HandleEvent] does. A task whose data is
// not an In fails with the code "bad_data".
func (d Definition[In, Out]) Handle(p *Processor, h func(context.Context, *Task[In]) (Out, error), opts ...HandleOption) {
	p.register(d.eventType, opts, func(ctx context.Context, info TaskInfo, e *events.Event) (Output, error) {
		t := &Task[In]{TaskInfo: info, event: e}
		if err := decode(Output{e.ContentType, e.Data}, &t.Data); err != nil {
			return Output{}, &worker.Error{Err: err, Code: scheduler.CodeBadData, Final: true}
		}
		out, err := h(ctx, t)
		if err != nil {
			return Output{}, err
		}
		output, err := encode(out)
		if err != nil {
			return Output{}, Permanent(fmt.Errorf("encoding the output: %w", err))
		}
		return output, nil
	})
}

// Submit buffers a task and returns at once. The context gives only the trace. Tasks that one
// goroutine submits to a group run in that order; the group "" has no order.
func (d Definition[In, Out]) Submit(ctx context.Context, c *Client, group string, in In, opts ...SubmitOption) (*Future[Out], error) {
	data, err := encode(in)
	if err != nil {
		return nil, invalid("task", err)
	}
	e := events.Event{Type: d.eventType, ContentType: data.ContentType, Data: data.Data}
	return submit[Out](ctx, c, group, &client.Submission{Event: e, Marshaled: e.ContentType == events.JSON}, opts)
}

// Attach returns a future for the latest task of the group with the id, which any process may
// have submitted. The error is [ErrNotFound] if there is none.
func (d Definition[In, Out]) Attach(ctx context.Context, c *Client, group, id string) (*Future[Out], error) {
	return attach[Out](ctx, c, group, id)
}

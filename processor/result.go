package processor

import (
	"context"
	"fmt"
	"time"

	"github.com/jetlane/jetlane/processor/internal/events"
	"github.com/jetlane/jetlane/processor/internal/scheduler"
	"github.com/jetlane/jetlane/subjects"
)

// Outcome is how a task ended.
type Outcome string

// Every accepted task ends in exactly one of these.
const (
	Succeeded = Outcome(scheduler.Succeeded)
	Failed    = Outcome(scheduler.Failed)
	Canceled  = Outcome(scheduler.Canceled)
	Expired   = Outcome(scheduler.Expired)
	Rejected  = Outcome(scheduler.Rejected)
)

// Result is the end of a task. As JSON it is a CloudEvent.
type Result struct {
	// Sequence is the task's place in its stream.
	Sequence uint64
	// Group, ID and Type are the task's.
	Group, ID, Type string
	// Outcome is how the task ended.
	Outcome Outcome
	// Attempts is how many were made.
	Attempts int
	// Time is when the outcome was decided.
	Time time.Time
	// Output is the handler's, if the task succeeded.
	Output Output
	// Code and Message say why it did not. docs/protocol.md lists the codes.
	Code, Message string
	// CorrelationID and TraceParent are the task's.
	CorrelationID, TraceParent string

	queue subjects.Queue
}

func newResult(queue subjects.Queue, r *scheduler.Result) *Result {
	return &Result{
		Sequence: r.Seq, Group: r.Group, ID: r.ID, Type: r.Type, Outcome: Outcome(r.Outcome), Attempts: r.Attempts, Time: r.Time,
		Output: Output{r.ContentType, r.Output}, Code: r.Code, Message: r.Message,
		CorrelationID: r.CorrelationID, TraceParent: r.TraceParent, queue: queue,
	}
}

func (r *Result) record() *scheduler.Result {
	return &scheduler.Result{
		Ticket:  &scheduler.Ticket{Seq: r.Sequence, Group: r.Group, ID: r.ID, Type: r.Type, CorrelationID: r.CorrelationID, TraceParent: r.TraceParent},
		Verdict: scheduler.Verdict{Code: r.Code, Message: r.Message, ContentType: r.Output.ContentType, Output: r.Output.Data},
		Outcome: scheduler.Outcome(r.Outcome), Attempts: r.Attempts, Time: r.Time,
	}
}

// Err returns nil if the task succeeded, and otherwise a [*TaskError].
func (r *Result) Err() error {
	if r.Outcome == Succeeded {
		return nil
	}
	return &TaskError{*r}
}

// MarshalJSON returns the result as a structured CloudEvent, on one line.
func (r *Result) MarshalJSON() ([]byte, error) {
	return events.AppendResult(nil, events.Source(r.queue), r.record()), nil
}

// UnmarshalJSON reads a result from a structured CloudEvent.
func (r *Result) UnmarshalJSON(text []byte) error {
	record, queue, err := events.ReadResult(append([]byte(nil), text...))
	if err != nil {
		return err
	}
	*r = *newResult(queue, record)
	return nil
}

// TaskError is the result of a task that did not succeed. [errors.Is] matches it with [ErrFailed],
// [ErrCanceled], [ErrRejected], or with both [ErrExpired] and [context.DeadlineExceeded].
type TaskError struct{ Result }

// Error gives the outcome and its reason.
func (e *TaskError) Error() string { return fmt.Sprintf("task %s %s: %s", e.ID, e.Outcome, e.Message) }

// Unwrap returns the errors that stand for the outcome.
func (e *TaskError) Unwrap() []error { return outcomeErrors[e.Outcome] }

var outcomeErrors = map[Outcome][]error{
	Failed:   {ErrFailed},
	Canceled: {ErrCanceled},
	Expired:  {ErrExpired, context.DeadlineExceeded},
	Rejected: {ErrRejected},
}

package scheduler

import (
	"strings"
	"time"
)

// Outcome is how a task ended.
type Outcome string

// The outcomes.
const (
	Succeeded Outcome = "succeeded"
	Failed    Outcome = "failed"
	Canceled  Outcome = "canceled"
	Expired   Outcome = "expired"
	Rejected  Outcome = "rejected"
)

// Outcomes lists every outcome, the most common first.
var Outcomes = []Outcome{Succeeded, Failed, Canceled, Expired, Rejected}

// Codes that say why a task did not succeed. A canceled or expired task's code is its outcome.
const (
	CodeHandlerError   = "handler_error"
	CodePanic          = "panic"
	CodeBadData        = "bad_data"
	CodeAttemptTimeout = "attempt_timeout"
	CodeInterrupted    = "interrupted"
	CodeWorkerLost     = "worker_lost"
	CodeResultTooLarge = "result_too_large"
	CodeInvalidTask    = "invalid_task"
	CodeBacklogFull    = "backlog_full"
	CodeTaskLost       = "task_lost"
)

// Ticket is all that is needed of a task to give it a result. The task's records share it, so it never changes.
type Ticket struct {
	Seq           uint64
	Group         string // empty for a task with no order
	ID            string
	Type          string
	ReplyTo       string
	CorrelationID string
	TraceParent   string
	Stored        time.Time
	Deadline      time.Time // zero for none
}

// Task is a task as read from the stream.
type Task struct {
	*Ticket
	NotBefore time.Time
	Flaw      string // why the task must be rejected, if it must
	Retried   bool   // it repeats a failed task on request, so no backlog limit applies
	Size      int    // the memory that the task holds
	Body      any    // passed on to the worker unread; nil once evicted

	expiry node[*Task]
}

// Verdict is the output of an attempt or a task, or the reason that it has none.
type Verdict struct {
	Code        string // empty on success
	Message     string
	ContentType string
	Output      []byte
}

// End is a worker's account of an attempt.
type End struct {
	Seq   uint64
	Fence uint64
	Verdict
	Retry   bool          // the failure is worth another attempt
	Unspent bool          // the work never began, so the attempt does not count
	Delay   time.Duration // until the next attempt
}

// Mark identifies a message of the task stream, so that a stream which has lost it can be told
// from one which has not.
type Mark struct {
	Seq    uint64
	Stored time.Time
}

// Clip bounds a message. It keeps both ends, since the cause tends to be at one of them.
func Clip(message string, limit int) string {
	if len(message) > limit {
		message = message[:limit/3] + " … " + message[len(message)-limit/2:]
	}
	return strings.ToValidUTF8(message, "\ufffd")
}

// Brief clips a message of which every snapshot and status may hold thousands.
func Brief(message string) string { return Clip(message, 360) }

package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"strings"
	"time"

	"github.com/jetlane/jetlane/processor/internal/events"
	"github.com/jetlane/jetlane/processor/internal/scheduler"
	"github.com/jetlane/jetlane/processor/internal/wire"
)

// The causes with which a handler's context ends.
var (
	ErrCanceled       = errors.New("task canceled")
	ErrExpired        = errors.New("task expired")
	ErrAttemptTimeout = errors.New("attempt timed out")
	ErrInterrupted    = errors.New("attempt interrupted")
)

func abortCause(outcome scheduler.Outcome) error {
	if outcome == scheduler.Expired {
		return ErrExpired
	}
	return ErrCanceled
}

// Handler runs the tasks whose type fits its pattern.
type Handler struct {
	Pattern     string
	MaxAttempts int
	Backoff     time.Duration
	MaxBackoff  time.Duration
	Timeout     time.Duration
	Run         func(ctx context.Context, s *wire.Start) (contentType string, output []byte, err error)
}

// Error is a handler's error that says what should follow it.
type Error struct {
	Err     error
	Code    string
	Final   bool
	Unspent bool
	Delay   *time.Duration // nil for the handler's backoff
}

func (f *Error) Error() string { return f.Err.Error() }

func (f *Error) Unwrap() error { return f.Err }

// Recovered turns a panic's value into the attempt's error. Call it while the stack still stands.
func Recovered(value any) error {
	return &Error{Err: fmt.Errorf("panic: %v\n%.2000s", value, debug.Stack()), Code: scheduler.CodePanic}
}

type attempt struct {
	wire.Start
	ctx       context.Context
	interrupt context.CancelCauseFunc
	end       scheduler.End
	ended     bool
}

func (w *Worker) run(a *attempt) {
	// What stands if the handler ends its goroutine.
	end := scheduler.End{Retry: true, Verdict: scheduler.Verdict{Code: scheduler.CodePanic, Message: "the handler called runtime.Goexit"}}
	defer func() { w.finish(a, end) }()
	ctx := a.ctx
	if a.Timeout != 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, a.Timeout, ErrExpired)
		defer cancel()
	}
	h, err := w.prepare(ctx, a)
	if err != nil {
		end = scheduler.End{Unspent: true, Delay: w.Lease.Beat(), Verdict: scheduler.Verdict{Code: scheduler.CodeInterrupted, Message: err.Error()}}
		return
	}
	end = h.attempt(ctx, &a.Start, w.MaxResult)
}

func (w *Worker) prepare(ctx context.Context, a *attempt) (h *Handler, err error) {
	if a.Event == nil {
		if a.Event, err = w.Fetch(ctx, a.Seq); err != nil {
			return nil, err
		}
	}
	i := scheduler.Match(w.Handlers, func(h Handler) string { return h.Pattern }, a.Event.Type)
	if i < 0 {
		return nil, fmt.Errorf("worker %s does not handle the type", w.ID)
	}
	return &w.Handlers[i], context.Cause(ctx)
}

func (h *Handler) attempt(ctx context.Context, s *wire.Start, maxResult func() int) scheduler.End {
	if h.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, h.Timeout, ErrAttemptTimeout)
		defer cancel()
	}
	contentType, output, err := h.Run(ctx, s)
	if err == nil {
		return scheduler.End{Verdict: events.Output(contentType, output, maxResult)}
	}
	end := scheduler.End{Retry: true, Delay: h.backoff(s.Attempt), Verdict: scheduler.Verdict{Code: scheduler.CodeHandlerError, Message: err.Error()}}
	// Once interrupted, a handler's error is an effect, and says nothing of whether a retry can help.
	switch cause := context.Cause(ctx); {
	case errors.Is(cause, ErrAttemptTimeout):
		end.Code, end.Message = scheduler.CodeAttemptTimeout, fmt.Sprintf("the attempt timed out after %v: %s", h.Timeout, strings.TrimSuffix(end.Message, ": "+cause.Error()))
	case cause != nil:
		end.Code, end.Message, end.Delay = scheduler.CodeInterrupted, fmt.Sprintf("%v: %s", cause, end.Message), 0
	default:
		if f, ok := errors.AsType[*Error](err); ok {
			end.Code, end.Retry, end.Unspent = cmp.Or(f.Code, end.Code), !f.Final, f.Unspent
			end.Delay = *cmp.Or(f.Delay, &end.Delay)
		}
	}
	end.Message = events.Clip(end.Message)
	return end
}

// backoff doubles with each attempt, and takes off up to half at random.
func (h *Handler) backoff(attempt int) time.Duration {
	delay := h.Backoff
	for ; attempt > 1 && delay < h.MaxBackoff/2+1; attempt-- {
		delay *= 2
	}
	if attempt > 1 || delay > h.MaxBackoff {
		delay = h.MaxBackoff
	}
	return delay - rand.N(delay/2+1)
}

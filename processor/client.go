package processor

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nuid"

	"github.com/jetlane/jetlane/processor/internal/client"
	"github.com/jetlane/jetlane/processor/internal/events"
	"github.com/jetlane/jetlane/subjects"
)

// ClientConfig configures a [Client]. Its zero value works.
type ClientConfig struct {
	// Queue is the queue's name. The default is "tasks".
	Queue string
	// Domain is the JetStream domain that holds the queue. The default is the connection's own.
	Domain string
	// Source is that of the events that have none. Group, source and id together make a task a
	// repeat of another. The default is "/jetlane".
	Source string
	// MaxBuffered is how many tasks may wait to be stored. The default is 250,000.
	MaxBuffered int
	// MaxBufferedBytes is how large they may be together. The default is 128 MiB.
	MaxBufferedBytes int
	// Observers are told of submissions.
	Observers []Observer
}

// Client submits tasks to a queue and manages it. It is safe for concurrent use.
type Client struct {
	core      *client.Client
	source    string
	observers []Observer
}

// NewClient works with the server down. The connection stays the caller's.
func NewClient(nc *nats.Conn, cfg ClientConfig) (*Client, error) {
	if err := errors.Join(atLeast("MaxBuffered", cfg.MaxBuffered, 0), atLeast("MaxBufferedBytes", cfg.MaxBufferedBytes, 0)); err != nil {
		return nil, invalid("config", err)
	}
	store, err := openStore(nc, cfg.Queue, cfg.Domain)
	if err != nil {
		return nil, err
	}
	core, err := client.New(client.Config{Store: store, MaxTasks: cmp.Or(cfg.MaxBuffered, 250_000), MaxBytes: cmp.Or(cfg.MaxBufferedBytes, 128<<20)})
	if err != nil {
		return nil, err
	}
	return &Client{core: core, source: cmp.Or(cfg.Source, "/jetlane"), observers: cfg.Observers}, nil
}

// Queue is the name of the client's queue.
func (c *Client) Queue() string { return string(c.core.Store.Queue) }

// Flush waits until every task submitted so far is accepted or has failed.
func (c *Client) Flush(ctx context.Context) error { return c.core.Flush(ctx) }

// Close sends the buffered tasks and cancels, for as long as the context lasts. Futures that have
// no result by then get [ErrClosed]; their tasks go on.
func (c *Client) Close(ctx context.Context) error { return c.core.Close(ctx) }

// SubmitOption sets an attribute of a task.
type SubmitOption struct{ name, value string }

// WithID gives a task its id. A repeat within the duplicate window runs once, and every caller gets
// its result; a repeat's own deadline does not apply to it. By default each task gets a new id.
func WithID(id string) SubmitOption { return SubmitOption{"id", id} }

// WithDeadline expires a task that has not finished by then.
func WithDeadline(t time.Time) SubmitOption { return timeOption(events.ExpiryTime, t) }

// WithNotBefore keeps a task, and its group behind it, from starting until then.
func WithNotBefore(t time.Time) SubmitOption { return timeOption(events.NotBefore, t) }

// timeOption rounds up, so that nothing happens before its time.
func timeOption(name string, t time.Time) SubmitOption {
	if t.IsZero() {
		return SubmitOption{}
	}
	return SubmitOption{name, t.Add(time.Millisecond - 1).UTC().Format("2006-01-02T15:04:05.000Z")}
}

// SubmitEvent is [Definition.Submit] for any CloudEvent. It fills in a missing id, source or type,
// and takes the event's partitionkey if the group is "".
func (c *Client) SubmitEvent(ctx context.Context, group string, e event.Event, opts ...SubmitOption) (*Future[Output], error) {
	own, err := events.FromSDK(e)
	if err != nil {
		return nil, invalid("event", err)
	}
	own.Data = bytes.Clone(own.Data)
	return submit[Output](ctx, c, cmp.Or(group, own.Get(events.PartitionKey)), &client.Submission{Event: own}, opts)
}

func submit[Out any](ctx context.Context, c *Client, group string, s *client.Submission, opts []SubmitOption) (*Future[Out], error) {
	e := &s.Event
	for _, opt := range opts {
		if opt.name == "id" {
			e.ID = opt.value
		} else if opt.name != "" {
			e.Set(opt.name, opt.value)
		}
	}
	e.Source, e.Type = cmp.Or(e.Source, c.source), cmp.Or(e.Type, PlainType)
	for _, o := range c.observers {
		if o.Submit == nil {
			continue
		}
		if trace := o.Submit(ctx, group, e.Type); trace.Parent != "" && e.Get(events.TraceParent) == "" {
			e.Set(events.TraceParent, trace.Parent)
			e.Set(events.TraceState, trace.State)
		}
	}
	if err := cmp.Or(subjects.CheckGroup(group), e.Check()); err != nil {
		return nil, invalid("task", err)
	}
	if e.ID == "" {
		e.ID = nuid.Next()
	}
	f := new(Future[Out])
	if err := c.core.Submit(&f.promise, group, s); err != nil {
		return nil, err
	}
	return f, nil
}

// Package client submits tasks without blocking and in order, and follows each to its result.
//
// One goroutine sends what has been buffered. Results come to an inbox; another goroutine asks
// for those that may have been lost, and passes on that a caller has given up.
package client

import (
	"context"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/jetlane/jetlane/processor/internal/events"
	"github.com/jetlane/jetlane/processor/internal/streams"
	"github.com/jetlane/jetlane/processor/internal/wake"
	"github.com/jetlane/jetlane/processor/internal/wire"
)

// Config describes a client.
type Config struct {
	Store    *streams.Store
	MaxTasks int
	MaxBytes int
}

// Client is safe for concurrent use.
type Client struct {
	Config
	inbox   string
	sub     *nats.Subscription
	stop    context.CancelFunc
	stopped sync.WaitGroup
	sendNow wake.Signal
	askNow  wake.Signal
	// maxPayload is a copy, since the connection's lock is held while it reconnects or its socket is full.
	maxPayload atomic.Int64

	mu     sync.Mutex // also guards every promise
	closed bool
	buffer []*Promise
	// Tasks that are buffered or being sent.
	unsent      int
	unsentBytes int
	submitted   uint64
	progress    wake.Cond // of unsent and aborting
	tracking
}

// New does no I/O that needs a server.
func New(cfg Config) (*Client, error) {
	c := &Client{
		Config: cfg, inbox: cfg.Store.Conn.NewInbox() + wire.BatchInbox, sendNow: wake.NewSignal(), askNow: wake.NewSignal(),
		tracking: tracking{pending: table{}},
	}
	publisher, err := cfg.Store.NewPublisher(streams.RequestTimeout)
	if err != nil {
		return nil, err
	}
	if c.sub, err = cfg.Store.Conn.Subscribe(c.inbox, c.receive); err != nil {
		publisher.Close()
		return nil, err
	}
	c.maxPayload.Store(cfg.Store.Conn.MaxPayload())
	ctx, stop := context.WithCancel(context.Background())
	c.stop = stop
	c.stopped.Go(func() {
		defer publisher.Close()
		(&sender{Client: c, publisher: publisher, window: streams.DefaultDuplicateWindow, seen: map[string]bool{}}).run(ctx)
	})
	c.stopped.Go(func() { c.track(ctx) })
	return c, nil
}

// Submission is a task to store.
type Submission struct {
	Event     events.Event
	MessageID string // what makes it a repeat; by default its group, source and id
	Marshaled bool   // its data came from a JSON encoder
	Untracked bool   // its promise ends when it is stored
}

// Submit buffers a task. The promise must be new; it is a parameter so that a future can hold it.
func (c *Client) Submit(p *Promise, group string, s *Submission) error {
	*p = Promise{client: c, Group: group, ID: s.Event.ID, task: s, size: s.Event.Size(), untracked: s.Untracked}
	deadline := s.Event.Time(events.ExpiryTime)
	if limit := int(c.maxPayload.Load()); limit > 0 && len(s.Event.Data) > limit {
		return fmt.Errorf("task is %w: its data is %d bytes, and the server's max_payload is %d", ErrTooLarge, len(s.Event.Data), limit)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return ErrClosed
	}
	if c.unsent >= c.MaxTasks || c.unsent > 0 && c.unsentBytes+p.size > c.MaxBytes {
		return ErrOverloaded
	}
	c.buffer = append(c.buffer, p)
	c.unsent, c.unsentBytes, c.submitted = c.unsent+1, c.unsentBytes+p.size, c.submitted+1
	if !deadline.IsZero() && !p.untracked {
		left := time.Until(deadline)
		if left <= 0 {
			left = streams.RequestTimeout // time to be stored: it may repeat a task that finished in time
		}
		p.timer = time.AfterFunc(min(left, math.MaxInt64-expirySlack)+expirySlack, p.expire)
	}
	if len(c.buffer) == 1 {
		c.sendNow.Raise()
	}
	return nil
}

// Flush waits until every task submitted before it is stored or has failed.
func (c *Client) Flush(ctx context.Context) error {
	c.mu.Lock()
	goal := c.submitted
	c.mu.Unlock()
	return c.progress.Await(ctx, &c.mu, func() bool { return c.submitted-uint64(c.unsent) >= goal })
}

// Close sends the buffered tasks and cancels until the context ends, and then fails every promise that is left.
func (c *Client) Close(ctx context.Context) error {
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	err := c.progress.Await(ctx, &c.mu, func() bool { return c.unsent == 0 && len(c.aborts) == 0 && c.aborting == 0 })
	c.stop()
	c.stopped.Wait()
	_ = c.sub.Unsubscribe()
	c.failAll(ErrClosed)
	return err
}

func (c *Client) failAll(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range c.buffer {
		p.resolve(nil, fmt.Errorf("the task was not sent: %w", err))
		c.unsent, c.unsentBytes = c.unsent-1, c.unsentBytes-p.size
	}
	for seq := range c.pending.sequences {
		c.settle(seq, nil, err)
	}
	c.buffer, c.aborts = nil, nil
	c.progress.Broadcast()
}

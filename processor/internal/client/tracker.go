package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/jetlane/jetlane/processor/internal/scheduler"
	"github.com/jetlane/jetlane/processor/internal/wire"
)

const (
	// askInterval is the time between questions about results that may have been lost. It is
	// also the age at which a task is first asked about.
	askInterval = 500 * time.Millisecond
	maxRefs     = 2000
)

type tracking struct {
	pending  table
	early    map[uint64]*scheduler.Result // results that outran their task's ack
	urgent   []uint64                     // to ask about at once
	round    []uint64                     // to ask about in turn
	latest   uint64                       // the highest sequence that was stored
	aged     uint64                       // what that was at the last turn
	aborts   []*Promise
	aborting int
}

// Follow makes a new promise follow a stored task. With a result, it is resolved already.
func (c *Client) Follow(p *Promise, ref wire.Ref, r *scheduler.Result) error {
	*p = Promise{client: c, Group: ref.Group, ID: ref.ID, watch: true}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.closed:
		return ErrClosed
	case r != nil:
		p.seq = r.Seq
		p.resolve(r, nil)
	default:
		c.accept(p, ref.Seq, false)
	}
	return nil
}

func (c *Client) accept(p *Promise, seq uint64, duplicate bool) {
	p.seq, p.duplicate, p.task, c.latest = seq, duplicate, nil, max(c.latest, seq)
	p.watch = p.watch || duplicate
	release(&p.accepted)
	if p.abort != "" {
		c.queueAbort(p)
	}
	if p.untracked {
		p.resolve(nil, errForgotten)
		return
	}
	p.twin = c.pending.swap(seq, p)
	if r := c.early[seq]; r != nil {
		c.settle(seq, r, nil)
	} else if p.watch {
		c.urgent = append(c.urgent, seq)
		c.askNow.Raise()
	}
}

func (c *Client) receive(m *nats.Msg) {
	records, _ := wire.Reader(m.Data).ReadRecords() // whatever is unreadable will be asked for
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, record := range records {
		switch r, ok := record.(*scheduler.Result); {
		case !ok:
		case c.pending.get(r.Seq) != nil:
			c.settle(r.Seq, r, nil)
		case c.unsent > 0:
			if c.early == nil {
				c.early = map[uint64]*scheduler.Result{}
			}
			c.early[r.Seq] = r
		}
	}
}

var errGone = fmt.Errorf("the task's result was %w: it has aged out, or the queue's streams were lost", ErrNotFound)

func (c *Client) settle(seq uint64, r *scheduler.Result, err error) {
	for p := c.pending.swap(seq, nil); p != nil; p = p.twin {
		if r != nil && r.ID != p.ID && r.Outcome != scheduler.Rejected { // the stream has used the sequence again
			p.resolve(nil, errGone)
		} else {
			p.resolve(r, err)
		}
	}
}

// Abort gives tasks up in the background. They go to the dispatcher together, so that none of
// them takes the slot that another frees.
func (c *Client) Abort(outcome scheduler.Outcome, promises ...*Promise) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range promises {
		if p.resolved || p.abort != "" {
			continue
		}
		switch p.abort = outcome; {
		case p.seq != 0:
			c.queueAbort(p)
		case !p.sending:
			p.giveUp(outcome)
		}
	}
}

// queueAbort spares a task that this promise only repeats: its first caller has not given up.
func (c *Client) queueAbort(p *Promise) {
	if !p.repeat {
		c.aborts = append(c.aborts, p)
		c.askNow.Raise()
	}
}

func (c *Client) track(ctx context.Context) {
	ticker := time.NewTicker(askInterval)
	defer ticker.Stop()
	reconnects := c.Store.Conn.Stats().Reconnects
	for {
		select {
		case <-c.askNow:
		case <-ticker.C:
			c.maxPayload.Store(c.Store.Conn.MaxPayload())
			before := reconnects
			reconnects = c.Store.Conn.Stats().Reconnects
			c.takeTurn(reconnects != before)
		case <-ctx.Done():
			return
		}
		if c.Store.Conn.IsClosed() {
			c.failAll(nats.ErrConnectionClosed)
		}
		for c.sendAborts(ctx) || c.ask(ctx) {
		}
	}
}

// takeTurn makes the next tasks of the round urgent, or all of them after a reconnect.
func (c *Client) takeTurn(all bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	aged := c.aged
	c.aged = c.latest
	if len(c.urgent) >= maxRefs && !all {
		return
	}
	if len(c.round) == 0 || all {
		// In the map's order, few of those in one question are just about to finish.
		c.round = nil
		for seq := range c.pending.sequences {
			if all || seq <= aged {
				c.round = append(c.round, seq)
			}
		}
	}
	for len(c.round) > 0 && (all || len(c.urgent) < maxRefs) {
		if seq := c.round[0]; c.pending.get(seq) != nil {
			c.urgent = append(c.urgent, seq)
		}
		c.round = c.round[1:]
	}
}

// refs is a list that fits in a request.
type refs struct {
	list []wire.Ref
	room int
}

// newRefs leaves room for every byte to be escaped.
func (c *Client) newRefs() refs { return refs{room: c.Store.MaxPayload() / 8} }

func (r *refs) full() bool { return len(r.list) >= maxRefs || r.room <= 0 }

func (r *refs) add(ref wire.Ref) {
	r.list, r.room = append(r.list, ref), r.room-16-len(ref.Group)-len(ref.ID)
}

// ask reports whether it got an answer. What it fails to ask comes up again in the round.
func (c *Client) ask(ctx context.Context) bool {
	batch := c.newRefs()
	c.mu.Lock()
	for ; len(c.urgent) > 0 && !batch.full(); c.urgent = c.urgent[1:] {
		if p := c.pending.get(c.urgent[0]); p != nil {
			batch.add(p.ref())
		}
	}
	c.mu.Unlock()
	if len(batch.list) == 0 {
		return false
	}
	var answer wire.AwaitResponse
	err := c.Request(ctx, "await", wire.AwaitRequest{Tasks: batch.list, ReplyTo: c.inbox}, &answer)
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, seq := range answer.Gone {
		c.settle(seq, nil, errGone)
	}
	if errors.Is(err, ErrInvalid) {
		for _, ref := range batch.list {
			c.settle(ref.Seq, nil, err)
		}
	}
	return err == nil
}

// sendAborts sends the youngest first: the oldest are the ones that hold slots.
func (c *Client) sendAborts(ctx context.Context) bool {
	batch := c.newRefs()
	c.mu.Lock()
	c.aborts = slices.DeleteFunc(c.aborts, func(p *Promise) bool { return p.result != nil })
	slices.SortFunc(c.aborts, func(a, b *Promise) int { return cmp.Compare(b.seq, a.seq) })
	var taken []*Promise
	for ; len(c.aborts) > 0 && !batch.full() && (taken == nil || c.aborts[0].abort == taken[0].abort); c.aborts = c.aborts[1:] {
		taken = append(taken, c.aborts[0])
		batch.add(wire.Ref{Seq: c.aborts[0].seq, Group: c.aborts[0].Group})
	}
	c.aborting = len(taken)
	c.progress.Broadcast()
	c.mu.Unlock()
	if taken == nil {
		return false
	}
	err := c.Request(ctx, "cancel", wire.CancelRequest{Tasks: batch.list, Expired: taken[0].abort == scheduler.Expired}, new(wire.CancelResponse))
	c.mu.Lock()
	defer c.mu.Unlock()
	// With no dispatcher to tell, a client that is closing cannot wait for one.
	if hopeless := errors.Is(err, ErrInvalid) || c.closed && errors.Is(err, ErrNoDispatcher); err != nil && !hopeless {
		c.aborts = append(c.aborts, taken...)
	}
	c.aborting = 0
	c.progress.Broadcast()
	return err == nil
}

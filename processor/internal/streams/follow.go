package streams

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nuid"

	"github.com/jetlane/jetlane/processor/internal/events"
)

const (
	readerPrefix = "jetlane-reader-"
	pullCount    = 1024
	pullBytes    = 4 << 20
	pullExpiry   = time.Second
	// A reader is idle while its caller has read far enough ahead.
	readerIdleLimit = time.Minute
)

var errBrokenFeed = errors.New("the consumer lost messages or stopped answering")

// Query selects messages of a stream.
type Query struct {
	From        uint64
	Filter      string // empty for all
	HeadersOnly bool
}

// Follow yields messages in order as they are stored, with none left out, and an empty batch
// for each second without any. It ends with an error, after which the caller may follow again.
func (s Stream) Follow(ctx context.Context, q Query) iter.Seq2[[]events.Message, error] {
	return func(yield func([]events.Message, error) bool) {
		f := follower{stream: s, name: readerPrefix + nuid.Next()}
		if err := f.run(ctx, q, func(batch []events.Message) bool { return yield(batch, nil) }); err != nil {
			yield(nil, fmt.Errorf("reading stream %s: %w", s.Name, err))
		}
	}
}

// Scan yields the messages up to a sequence, which should be that of a message that the query selects.
func (s Stream) Scan(ctx context.Context, q Query, last uint64) iter.Seq2[*events.Message, error] {
	return func(yield func(*events.Message, error) bool) {
		if last < max(q.From, 1) {
			return
		}
		for batch, err := range s.Follow(ctx, q) {
			if err == nil && len(batch) == 0 {
				// Either the rest has been removed, or the consumer's replica lags.
				var next *events.Message
				if next, err = s.Next(ctx, cmp.Or(q.Filter, ">"), q.From); err == nil && (next == nil || next.Seq > last) {
					return
				}
			}
			if err != nil {
				yield(nil, err)
				return
			}
			for i := range batch {
				m := &batch[i]
				if m.Seq > last || !yield(m, nil) || m.Seq == last {
					return
				}
				q.From = m.Seq + 1
			}
		}
	}
}

// A follower has one pull out at a time, so it can tell at each pull's end whether a message was lost.
type follower struct {
	stream Stream
	name   string
	*listener
	pulls    int
	received uint64
}

func (f *follower) run(ctx context.Context, q Query, yield func([]events.Message) bool) (err error) {
	if f.listener, err = f.stream.store.listen(pullCount+16, 2*pullExpiry); err != nil {
		return err
	}
	defer f.close()
	defer f.stream.DeleteConsumer(f.name)
	_, err = f.stream.CreateConsumer(ctx, jetstream.ConsumerConfig{
		Name: f.name, FilterSubject: q.Filter, HeadersOnly: q.HeadersOnly,
		AckPolicy: jetstream.AckNonePolicy, InactiveThreshold: readerIdleLimit,
	}, q.From)
	for more := true; more && err == nil; {
		more, err = f.pull(ctx, yield)
	}
	return err
}

func (f *follower) pull(ctx context.Context, yield func([]events.Message) bool) (more bool, err error) {
	f.pulls++
	inbox := f.inbox + strconv.Itoa(f.pulls)
	if err := f.stream.Pull(f.name, inbox, pullCount, max(pullBytes, 2*f.stream.store.MaxPayload()), pullExpiry); err != nil {
		return false, err
	}
	var batch []events.Message
	for due := pullCount; due > 0; {
		m := f.next(ctx)
		if m == nil {
			return false, cmp.Or(ctx.Err(), errBrokenFeed)
		}
		if d, ok := ParseDelivery(m); ok {
			if f.received++; d.Number != f.received {
				return false, errBrokenFeed
			}
			if batch == nil {
				batch = make([]events.Message, 0, 1+len(f.msgs))
			}
			batch = append(batch, d.Message)
			due--
		} else if m.Subject == inbox {
			return f.end(ctx, m, due, batch, yield)
		}
		if len(batch) > 0 && (len(f.msgs) == 0 || due == 0) {
			if !yield(batch) {
				return false, nil
			}
			batch = nil
		}
	}
	return true, nil
}

// end checks the status with which the server closed a pull that still had messages due.
func (f *follower) end(ctx context.Context, status *nats.Msg, due int, batch []events.Message, yield func([]events.Message) bool) (more bool, err error) {
	// In a cluster, a first pull can outrun the news that the consumer exists.
	if IsNoResponder(status) && f.received == 0 && f.pulls < 10 {
		return true, Sleep(ctx, RetryPause/5)
	}
	if status.Header.Get("Nats-Pending-Messages") != strconv.Itoa(due) {
		return false, errBrokenFeed
	}
	return len(batch) == 0 && due < pullCount || yield(batch), nil
}

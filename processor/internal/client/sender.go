package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/jetlane/jetlane/processor/internal/streams"
)

// queuePatience outlasts a stream's election, and a processor that starts a little late.
const queuePatience = 30 * time.Second

// A sender stores the buffer's tasks in order. It never has two writes in flight for one group,
// unless they are one atomic batch.
type sender struct {
	*Client
	publisher *streams.Publisher
	window    time.Duration // the stream's duplicate window, as far as it is known
	behind    []*parcel     // taken from the buffer, to follow those being sent
	seen      map[string]bool
	unheard   time.Time // since when nobody has taken a publish
}

// A parcel is a task on its way.
type parcel struct {
	*Promise
	doubted time.Time // when it was first sent with no clear answer
}

func (s *sender) run(ctx context.Context) {
	for ctx.Err() == nil {
		if err := s.Store.Connected(); errors.Is(err, nats.ErrDisconnected) {
			_ = streams.Sleep(ctx, streams.RetryPause/4)
			continue
		}
		batch := s.take()
		if len(batch) == 0 {
			s.unheard = time.Time{}
			select {
			case <-s.sendNow:
			case <-ctx.Done():
			}
			continue
		}
		bytes := 0
		for _, p := range batch {
			bytes += p.size
		}
		count := len(batch)
		s.send(ctx, s.address(batch))
		s.mu.Lock()
		s.unsent, s.unsentBytes, s.early = s.unsent-count, s.unsentBytes-bytes, nil
		s.progress.Broadcast()
		s.mu.Unlock()
	}
}

func (s *sender) take() []*parcel {
	s.mu.Lock()
	defer s.mu.Unlock()
	count := 0
	for bytes := 0; count < min(len(s.buffer), streams.MaxBatch) && bytes < streams.MaxBatchBytes; count++ {
		bytes += s.buffer[count].size
	}
	parcels, batch := make([]parcel, count), make([]*parcel, count)
	for i, p := range s.buffer[:count] {
		p.sending, parcels[i].Promise, batch[i] = true, p, &parcels[i]
	}
	clear(s.buffer[:count])
	s.buffer = s.buffer[count:]
	return batch
}

func (s *sender) send(ctx context.Context, batch []*parcel) {
	if len(batch) == 0 {
		return
	}
	single := s.publisher.Singly(len(batch), s.distinctPrefix(batch))
	s.sendSingly(ctx, batch[:single:single], batch[single:])
	// A refused batch does not say which task is a repeat or does not fit. Single writes do.
	if rest := unsettled(batch[single:]); len(rest) > 0 && !s.sendAtomic(ctx, rest) {
		s.sendSingly(ctx, rest, nil)
	}
}

func (s *sender) sendSingly(ctx context.Context, batch, behind []*parcel) {
	for s.behind = behind; len(batch) > 0; {
		var again bool
		if batch, again = s.sendRound(ctx, batch); again {
			batch = s.prepareResend(ctx, batch)
		}
	}
}

func (s *sender) sendAtomic(ctx context.Context, batch []*parcel) (stored bool) {
	sent := time.Now()
	first, err := s.publisher.Atomic(ctx, len(batch), s.drafter(batch))
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, p := range batch {
		if err == nil {
			s.unheard = time.Time{}
			s.accept(p.Promise, first+uint64(i), false)
		} else if isDoubtful(err) {
			p.doubted = sent
		}
	}
	return err == nil
}

func isDoubtful(err error) bool {
	return !streams.IsRefusal(err) && !errors.Is(err, nats.ErrNoResponders)
}

// sendRound sends the longest prefix in which no group comes twice, and returns what is left to send.
func (s *sender) sendRound(ctx context.Context, batch []*parcel) (rest []*parcel, again bool) {
	round, sent := batch[:s.distinctPrefix(batch)], time.Now()
	if slices.ContainsFunc(round, s.isTooLate) || s.Store.Connected() != nil || ctx.Err() != nil {
		return batch, true
	}
	acks := s.publisher.Each(ctx, len(round), s.drafter(round))
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, p := range round {
		switch err := acks[i].Err; {
		case err == nil:
			s.unheard = time.Time{}
			p.repeat = acks[i].Duplicate && p.doubted.IsZero()
			s.accept(p.Promise, acks[i].Seq, acks[i].Duplicate)
		case streams.IsRefusal(err):
			s.fail(p, s.explain(err, p), batch)
		case !isDoubtful(err) && s.unheard.IsZero():
			s.unheard, again = sent, true
		case isDoubtful(err) && p.doubted.IsZero():
			p.doubted, again = sent, true
		default:
			again = true
		}
	}
	return unsettled(batch), again
}

func unsettled(batch []*parcel) []*parcel {
	return slices.DeleteFunc(batch, func(p *parcel) bool { return p.seq != 0 || p.resolved })
}

func (s *sender) distinctPrefix(batch []*parcel) int {
	if len(batch) == 1 {
		return 1
	}
	defer clear(s.seen)
	for i, p := range batch {
		known := len(s.seen)
		s.seen[p.Group] = true
		if len(s.seen) == known && p.Group != "" {
			return i
		}
	}
	return len(batch)
}

// isTooLate reports whether a resend might no longer be known for a repeat.
func (s *sender) isTooLate(p *parcel) bool {
	return !p.doubted.IsZero() && time.Since(p.doubted) > s.window*9/10
}

// prepareResend pauses, and ends the tasks that must not or need not be sent again.
func (s *sender) prepareResend(ctx context.Context, batch []*parcel) []*parcel {
	_ = streams.Sleep(ctx, streams.RetryPause)
	if s.Store.Connected() == nil && slices.ContainsFunc(batch, func(p *parcel) bool { return !p.doubted.IsZero() }) {
		if info, err := s.Store.Tasks.Info(ctx); err == nil {
			s.window = info.Config.Duplicates
		}
	}
	var fatal error
	switch {
	case ctx.Err() != nil:
		fatal = ErrClosed
	case s.Store.Conn.IsClosed():
		fatal = nats.ErrConnectionClosed
	case s.Store.Connected() != nil:
		s.unheard = time.Time{}
	case !s.unheard.IsZero() && time.Since(s.unheard) > queuePatience:
		s.unheard, fatal = time.Time{}, fmt.Errorf("%w: a processor must have run once to create the queue %q", ErrNoQueue, s.Store.Queue)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range batch {
		switch {
		case p.resolved:
		case fatal != nil:
			s.fail(p, fatal, batch)
		case s.isTooLate(p):
			s.fail(p, errors.New("the server did not answer within the duplicate window, so it is not safe to send again"), batch)
		case p.abort != "" && p.doubted.IsZero():
			p.giveUp(p.abort)
		}
	}
	return unsettled(batch)
}

func (s *sender) explain(refusal error, p *parcel) error {
	switch {
	case streams.IsTooLarge(refusal):
		sent := streams.NewDraft()
		s.drafter([]*parcel{p})(0, sent)
		return fmt.Errorf("task is %w at %d bytes; the server's max_payload is %d: %w", ErrTooLarge, sent.Size(), s.maxPayload.Load(), refusal)
	case streams.IsFull(refusal):
		return fmt.Errorf("%w: %w", ErrQueueFull, refusal)
	}
	return fmt.Errorf("the server refused the task: %w", refusal)
}

// fail ends a task, and with it those of its group that wait behind it and would overtake it.
func (s *sender) fail(failed *parcel, cause error, batch []*parcel) {
	end := func(p *parcel, err error) {
		if !p.doubted.IsZero() {
			err = fmt.Errorf("%w: %w", ErrMaybeStored, err)
		}
		p.resolve(nil, err)
	}
	if end(failed, cause); failed.Group == "" {
		return
	}
	behind := fmt.Errorf("%w: %w", ErrPredecessorFailed, cause)
	for _, p := range slices.Concat(batch, s.behind) {
		if p.Group == failed.Group && p.seq == 0 {
			end(p, behind)
		}
	}
	for _, p := range s.buffer {
		if p.Group == failed.Group {
			p.resolve(nil, behind)
		}
	}
}

package streams

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nuid"
)

// A batch for a [Publisher] is cut at this many messages, or about this many bytes.
const (
	MaxBatch      = 1000 // the server's limit on an atomic batch
	MaxBatchBytes = 4 << 20
)

// A Publisher stores messages for one goroutine. Unlike nats.go's, it never resends by itself,
// which could reorder them.
type Publisher struct {
	store   *Store
	acks    *listener
	sent    int
	gauge   gauge
	draft   *Draft
	results []Ack
}

// NewPublisher returns a publisher, which must be closed. It gives up on single writes when no
// answer has come for as long as its patience.
func (s *Store) NewPublisher(patience time.Duration) (*Publisher, error) {
	acks, err := s.listen(2*MaxBatch, patience)
	return &Publisher{store: s, acks: acks, draft: NewDraft()}, err
}

// Close ends the publisher's subscription.
func (p *Publisher) Close() { p.acks.close() }

func (p *Publisher) message(fill Drafter, i int) *nats.Msg {
	p.draft.blank()
	fill(i, p.draft)
	return &p.draft.Msg
}

// Each sends count messages together. The server judges each by itself.
// The acks are valid until the publisher's next call.
func (p *Publisher) Each(ctx context.Context, count int, fill Drafter) []Ack {
	defer p.gauge.measure(count, time.Now())
	p.results = slices.Grow(p.results[:0], count)[:count]
	acks, first, due := p.results, p.sent, 0
	p.sent += count
	var digits [20]byte
	for i := range acks {
		m := p.message(fill, i)
		m.Reply = p.acks.inbox + string(strconv.AppendInt(digits[:0], int64(first+i), 10))
		if err := p.store.Conn.PublishMsg(m); err != nil {
			acks[i] = Ack{Err: err}
		} else {
			acks[i] = Ack{Err: nats.ErrTimeout, due: true}
			due++
		}
	}
	for due > 0 {
		m := p.acks.next(ctx)
		if m == nil {
			break
		}
		n, _ := strconv.Atoi(strings.TrimPrefix(m.Subject, p.acks.inbox))
		if i := n - first; i >= 0 && i < len(acks) && acks[i].due {
			parseAck(m, &acks[i])
			due--
		}
	}
	return acks
}

// Singly returns how many of count messages had best be sent by [Publisher.Each], if at most
// together of them may be in flight at once. The rest are stored sooner by [Publisher.Atomic].
func (p *Publisher) Singly(count, together int) int { return p.gauge.singly(count, together) }

// Atomic stores all of count messages or none, and returns the sequence of the first. It sets the
// batch's headers itself, since orbit.go's publisher copies those of each message to do so.
func (p *Publisher) Atomic(ctx context.Context, count int, fill Drafter) (first uint64, err error) {
	id := nuid.Next()
	member := func(i int, d *Draft) {
		fill(i, d)
		d.Set("Nats-Batch-Id", id)
		d.Set("Nats-Batch-Sequence", strconv.Itoa(i+1))
		if i == count-1 {
			d.Set("Nats-Batch-Commit", "1")
		}
	}
	if err := p.sendUnanswered(count-1, member); err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*RequestTimeout)
	defer cancel()
	answer, err := p.store.Conn.RequestMsgWithContext(ctx, p.message(member, count-1))
	if err != nil {
		return 0, err
	}
	var ack Ack
	parseAck(answer, &ack)
	if ack.Err != nil || ack.Count != count {
		return 0, cmp.Or(ack.Err, errStrangeAck)
	}
	return ack.Seq + 1 - uint64(count), nil
}

func (p *Publisher) sendUnanswered(count int, fill Drafter) (err error) {
	for i := 0; i < count && err == nil; i++ {
		err = p.store.Conn.PublishMsg(p.message(fill, i))
	}
	return err
}

// Chain stores count messages directly after a sequence. If it fails, it may have stored a prefix.
func (p *Publisher) Chain(ctx context.Context, count int, fill Drafter, last uint64) error {
	if err := p.store.Connected(); err != nil {
		return err
	}
	single := p.Singly(count, count)
	if single > 0 {
		if err := p.link(ctx, single, fill, last); err != nil || single == count {
			return err
		}
	}
	_, err := p.Atomic(ctx, count-single, func(i int, d *Draft) {
		fill(single+i, d)
		if i == 0 {
			d.After(last + uint64(single))
		}
	})
	return err
}

// link makes each message conditional on the one before, so the last one's ack speaks for all.
func (p *Publisher) link(ctx context.Context, count int, fill Drafter, last uint64) error {
	defer p.gauge.measure(count, time.Now())
	linked := func(i int, d *Draft) {
		fill(i, d)
		d.After(last + uint64(i))
	}
	if err := p.sendUnanswered(count-1, linked); err != nil {
		return err
	}
	return p.Each(ctx, 1, func(_ int, d *Draft) { linked(count-1, d) })[0].Err
}

package streams

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/synadia-io/orbit.go/jetstreamext"
)

// The most that one call of a [Publisher] takes.
const (
	MaxBatch      = 1000 // the server's limit on an atomic batch
	MaxBatchBytes = 4 << 20
)

// Ack is the server's answer to a publish.
type Ack struct {
	Seq       uint64              `json:"seq"`
	Duplicate bool                `json:"duplicate"`
	Refusal   *jetstream.APIError `json:"error"`
	// Err is the refusal, [nats.ErrNoResponders], [nats.ErrMaxPayload], or something after which
	// the message may or may not be stored.
	Err error `json:"-"`

	due bool
}

// A Publisher stores messages for one goroutine. Unlike nats.go's, it never resends by itself,
// which could reorder them.
type Publisher struct {
	store *Store
	inbox string
	sub   *nats.Subscription
	acks  chan *nats.Msg
	sent  int
	gauge gauge
	batch []*nats.Msg
	lent  int
}

// NewPublisher returns a publisher, which must be closed.
func (s *Store) NewPublisher() (*Publisher, error) {
	p := &Publisher{store: s, inbox: s.Conn.NewInbox() + ".", acks: make(chan *nats.Msg, 2*MaxBatch)}
	var err error
	p.sub, err = s.Conn.ChanSubscribe(p.inbox+"*", p.acks)
	return p, err
}

// Close ends the publisher's subscription.
func (p *Publisher) Close() { _ = p.sub.Unsubscribe() }

// Messages returns blank messages to fill and send. They are the publisher's again at the next call.
func (p *Publisher) Messages(count int) []*nats.Msg {
	for len(p.batch) < count {
		p.batch = append(p.batch, &nats.Msg{Header: nats.Header{}})
	}
	const keptBytes = 2 << 10
	for _, m := range p.batch[:p.lent] {
		if clear(m.Header); cap(m.Data) > keptBytes {
			m.Data = nil
		}
		m.Data = m.Data[:0]
	}
	p.lent = count
	return p.batch[:count]
}

// Each sends the messages together. The server judges each by itself. It gives up when no answer
// has come for the given time.
func (p *Publisher) Each(ctx context.Context, msgs []*nats.Msg, patience time.Duration) []Ack {
	defer p.gauge.measure(len(msgs), time.Now())
	return p.each(ctx, msgs, patience)
}

func (p *Publisher) each(ctx context.Context, msgs []*nats.Msg, patience time.Duration) []Ack {
	acks := make([]Ack, len(msgs))
	first, due := p.sent, 0
	p.sent += len(msgs)
	for i, m := range msgs {
		m.Reply = p.inbox + strconv.Itoa(first+i)
		if acks[i].Err = p.store.Conn.PublishMsg(m); acks[i].Err == nil {
			acks[i] = Ack{Err: nats.ErrTimeout, due: true}
			due++
		}
		m.Reply = ""
	}
	silence := time.NewTimer(patience)
	defer silence.Stop()
	for due > 0 {
		m := receive(ctx, p.acks, silence, patience)
		if m == nil {
			break
		}
		n, _ := strconv.Atoi(strings.TrimPrefix(m.Subject, p.inbox))
		if i := n - first; i >= 0 && i < len(acks) && acks[i].due {
			parseAck(m, &acks[i])
			due--
		}
	}
	return acks
}

// receive returns nil if the context ends, or nothing comes for a time.
func receive(ctx context.Context, msgs <-chan *nats.Msg, silence *time.Timer, patience time.Duration) *nats.Msg {
	if len(msgs) > 0 {
		return <-msgs // far cheaper than the select
	}
	silence.Reset(patience)
	select {
	case m := <-msgs:
		return m
	case <-silence.C:
	case <-ctx.Done():
	}
	return nil
}

func parseAck(m *nats.Msg, ack *Ack) {
	switch *ack = (Ack{Seq: plainAck(m.Data)}); {
	case ack.Seq != 0:
	case IsNoResponder(m):
		ack.Err = nats.ErrNoResponders
	case json.Unmarshal(m.Data, ack) != nil || ack.Seq == 0 && ack.Refusal == nil:
		ack.Err = fmt.Errorf("%w: something else answers on the subject", jetstream.ErrInvalidJSAck)
	case ack.Refusal != nil:
		ack.Err = ack.Refusal
	}
}

// plainAck returns the sequence of an ack that says nothing else, or 0. Nearly all are such, and
// decoding one as JSON takes ten times as long.
func plainAck(text []byte) uint64 {
	rest, isAck := bytes.CutPrefix(text, []byte(`{"stream":"`))
	_, rest, _ = bytes.Cut(rest, []byte(`"`))
	rest, hasSeq := bytes.CutPrefix(rest, []byte(`,"seq":`))
	digits, closed := bytes.CutSuffix(rest, []byte("}"))
	if seq, err := strconv.ParseUint(string(digits), 10, 64); isAck && hasSeq && closed && err == nil {
		return seq
	}
	return 0
}

// Singly returns how many of count messages had best be sent by [Publisher.Each], if at most
// together of them may be in flight at once. The rest are stored sooner by [Publisher.Atomic].
func (p *Publisher) Singly(count, together int) int { return p.gauge.singly(count, together) }

// Atomic stores all of the messages or none, and returns the sequence of the first.
func (p *Publisher) Atomic(ctx context.Context, msgs []*nats.Msg) (first uint64, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*RequestTimeout)
	defer cancel()
	ack, err := jetstreamext.PublishMsgBatch(ctx, p.store.js, msgs, jetstreamext.BatchFlowControl{AckTimeout: RequestTimeout})
	if err != nil {
		return 0, err
	}
	return ack.Sequence + 1 - uint64(len(msgs)), nil
}

// Chain stores messages directly after a sequence. If it fails, it may have stored a prefix.
func (p *Publisher) Chain(ctx context.Context, msgs []*nats.Msg, last uint64) error {
	if err := p.store.Connected(); err != nil {
		return err
	}
	if single := p.Singly(len(msgs), len(msgs)); single > 0 {
		if err := p.link(ctx, msgs[:single], last); err != nil || single == len(msgs) {
			return err
		}
		msgs, last = msgs[single:], last+uint64(single)
	}
	After(msgs[0], last)
	_, err := p.Atomic(ctx, msgs)
	return err
}

// link makes each message conditional on the one before, so the last one's ack speaks for all.
func (p *Publisher) link(ctx context.Context, msgs []*nats.Msg, last uint64) error {
	defer p.gauge.measure(len(msgs), time.Now())
	end := len(msgs) - 1
	for i, m := range msgs {
		if After(m, last+uint64(i)); i < end {
			if err := p.store.Conn.PublishMsg(m); err != nil {
				return err
			}
		}
	}
	return p.each(ctx, msgs[end:], RequestTimeout)[0].Err
}

// After makes a message conditional on the stream's last sequence.
func After(m *nats.Msg, last uint64) {
	m.Header[jetstream.ExpectedLastSeqHeader] = []string{strconv.FormatUint(last, 10)}
}

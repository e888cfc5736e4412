// Package journal keeps a queue's decisions in a stream. It is the commit point, and the
// dispatcher's lease: each append is conditional on the one before, so only one writer can go on.
package journal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/jetlane/jetlane/processor/internal/events"
	"github.com/jetlane/jetlane/processor/internal/scheduler"
	"github.com/jetlane/jetlane/processor/internal/streams"
	"github.com/jetlane/jetlane/processor/internal/wire"
)

// ErrDeposed means that the journal has gone on without this writer.
var ErrDeposed = errors.New("another process has taken over the journal")

// Kind says what an entry is for. The numbers are stored.
type Kind int

// The kinds of entry.
const (
	Changes       Kind = 1 // records, or none to claim or keep the lease
	SnapshotPart  Kind = 2 // a snapshot begins at the part that opens with a position
	SnapshotEnd   Kind = 3 // the parts before it are complete
	Resignation   Kind = 4
	headerReserve      = 256 // for the condition's header
)

// Header begins every entry.
type Header struct {
	Kind    Kind
	Epoch   uint64
	Owner   string
	Results uint64 // how many results all earlier entries hold
	Copied  uint64 // how many results are known to be in the results stream
}

func (h *Header) code(c *wire.Coder) error {
	if found, ok := c.Version(); !ok && found > wire.Version {
		return streams.NewerFormat("of the journal", strconv.Itoa(found))
	}
	wire.Int(c, &h.Kind)
	c.Uint(&h.Epoch)
	c.String(&h.Owner)
	c.Uint(&h.Results)
	c.Uint(&h.Copied)
	return c.Err()
}

// Writer appends to the journal, one entry at a time: a second in flight could pass after a rival's claim.
type Writer struct {
	Header
	Last  uint64    // the sequence of the last entry
	Sent  time.Time // when the last entry that was stored was first sent
	Bytes int       // written so far

	store     *streams.Store
	publisher *streams.Publisher
	patience  time.Duration
}

// NewWriter returns a writer that goes on from an entry. It must be closed.
func NewWriter(store *streams.Store, h Header, last uint64, lease wire.Lease) (*Writer, error) {
	patience := max(lease.Beat(), streams.RequestTimeout/4)
	publisher, err := store.NewPublisher(patience)
	return &Writer{Header: h, Last: last, store: store, publisher: publisher, patience: patience}, err
}

// Close releases the writer, not the lease.
func (w *Writer) Close() { w.publisher.Close() }

// Append stores records, in as many entries as their size needs. It tries until they are stored,
// the writer is deposed, or the context ends.
func (w *Writer) Append(ctx context.Context, kind Kind, records []scheduler.Record) error {
	w.Kind = kind
	// Pack writes a record again if it spills into the next entry, so results are counted a step late.
	var latest scheduler.Record
	count := func(next scheduler.Record) {
		if _, isResult := latest.(*scheduler.Result); isResult && next != latest {
			w.Results++
		}
		latest = next
	}
	entries := wire.Pack(records, min(w.store.MaxPayload()-headerReserve, w.store.JournalBytes()/8),
		func(c *wire.Coder) { _ = w.code(c) },
		func(c *wire.Coder, r scheduler.Record) { count(r); c.WriteRecord(r) })
	defer count(nil)
	for entry := range entries {
		if err := w.append(ctx, entry); err != nil {
			return err
		}
	}
	return nil
}

// Snapshot stores a snapshot, and returns the sequence at which it begins.
func (w *Writer) Snapshot(ctx context.Context, records []scheduler.Record) (begin uint64, err error) {
	begin = w.Last + 1
	if err := w.Append(ctx, SnapshotPart, records); err != nil {
		return 0, err
	}
	return begin, w.Append(ctx, SnapshotEnd, nil)
}

func (w *Writer) append(ctx context.Context, entry []byte) error {
	sent := time.Now()
	for {
		stored, err := w.try(ctx, entry)
		if stored {
			w.Last, w.Sent, w.Bytes = w.Last+1, sent, w.Bytes+len(entry)
			return nil
		}
		stillFull := errors.Is(err, ErrFull) && time.Since(sent) > 2*w.patience // a trim may be under way
		if errors.Is(err, ErrDeposed) || stillFull || errors.Is(err, nats.ErrConnectionClosed) || streams.IsMissing(err) ||
			streams.Sleep(ctx, streams.RetryPause/2) != nil {
			return fmt.Errorf("appending to the journal: %w", err)
		}
	}
}

// ErrFull means that the journal's stream has reached its size limit.
var ErrFull = errors.New("the journal is full; raise the queue's max bytes")

// try reads back after any failure, since a write that succeeded can time out or be refused as a repeat.
func (w *Writer) try(ctx context.Context, entry []byte) (stored bool, err error) {
	if err := w.store.Connected(); err != nil {
		return false, err
	}
	subject := w.store.JournalSubject()
	ack := w.publisher.Each(ctx, 1, func(_ int, d *streams.Draft) {
		d.Subject, d.Data = subject, entry
		d.After(w.Last)
	})[0]
	if ack.Err == nil {
		return true, nil
	}
	ctx, cancel := context.WithTimeout(ctx, w.patience)
	defer cancel()
	last, err := w.store.Journal.Last(ctx, subject)
	switch {
	case err != nil:
		return false, err
	case last == nil && !streams.IsConflict(ack.Err):
		return false, ack.Err
	case last != nil && last.Seq == w.Last+1 && bytes.Equal(last.Data, entry):
		return true, nil
	case last == nil || last.Seq != w.Last:
		return false, ErrDeposed
	case streams.IsFull(ack.Err):
		return false, ErrFull
	}
	return false, ack.Err
}

// Tail returns the header of the last entry. It is that of a resignation if there is none.
func Tail(ctx context.Context, store *streams.Store) (h Header, seq uint64, err error) {
	info, err := store.Journal.Info(ctx)
	if err != nil {
		return h, 0, err
	}
	last, err := store.Journal.Last(ctx, store.JournalSubject())
	if last == nil {
		return Header{Kind: Resignation}, info.State.LastSeq, err
	}
	h, _, err = open(last)
	return h, last.Seq, err
}

func open(m *events.Message) (h Header, c *wire.Coder, err error) {
	c = wire.Reader(m.Data)
	if err = h.code(c); errors.Is(err, wire.ErrMalformed) {
		err = damaged(m.Seq)
	}
	return h, c, err
}

func damaged(seq uint64) error {
	return fmt.Errorf("%w: entry %d of the journal is damaged", streams.ErrUnusable, seq)
}

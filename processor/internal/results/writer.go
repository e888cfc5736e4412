package results

import (
	"context"
	"log/slog"
	"maps"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/jetlane/jetlane/processor/internal/events"
	"github.com/jetlane/jetlane/processor/internal/scheduler"
	"github.com/jetlane/jetlane/processor/internal/streams"
)

const (
	// numberHeader counts a queue's results, so that a copy can go on exactly where one stopped.
	numberHeader = "Jetlane-Number"
	// absentHeader marks a message that stands in for an input which could not be kept.
	absentHeader = "Jetlane-Absent"
	// headerRoom is for the headers of a condition and a batch.
	headerRoom = 160
)

// Position is where the results stream ends.
type Position struct {
	Last     uint64 // its last sequence
	Number   uint64 // of its last result
	HasInput bool   // the next result's input is there already
}

// End returns the results stream's position.
func End(ctx context.Context, store *streams.Store) (Position, error) {
	info, err := store.Results.Info(ctx)
	if err != nil {
		return Position{}, err
	}
	p := Position{Last: info.State.LastSeq}
	for seq := p.Last; seq >= max(info.State.FirstSeq, 1) && p.Number == 0; seq-- {
		switch m, err := store.Results.Get(ctx, seq); {
		case err != nil:
			return Position{}, err
		case m == nil:
		case strings.HasPrefix(m.Subject, store.InputSubject("")):
			p.HasInput = true
		default:
			p.Number, _ = strconv.ParseUint(nats.Header(m.Header).Get(numberHeader), 10, 64)
		}
	}
	return p, nil
}

// A writer stores one message for each result and, before a failed task's, exactly one for its
// input. So every copier would put the same message at each sequence, and two that overlap can
// neither repeat a result nor pass one by.
type writer struct {
	store     *streams.Store
	publisher *streams.Publisher
	log       *slog.Logger
	end       *Position // nil after a failure
}

// An item is a message to store: a result with its number, or else an input.
type item struct {
	result *scheduler.Result
	number uint64
	input  *nats.Msg
}

// write stores some of the results that follow a number, and returns the number that the stream has reached.
func (w *writer) write(ctx context.Context, batch []*scheduler.Result, before uint64) (copied uint64, err error) {
	if w.end == nil {
		end, err := End(ctx, w.store)
		if err != nil {
			return 0, err
		}
		w.end = &end
	}
	end := *w.end
	if end.Number > before {
		return end.Number, nil
	}
	w.end, copied = nil, before
	items, bytes := make([]item, 0, len(batch)), 0
	for i, r := range batch {
		withInput := r.Outcome == scheduler.Failed && (i > 0 || !end.HasInput)
		if room := streams.MaxBatch - len(items); room == 0 || withInput && room == 1 || bytes >= streams.MaxBatchBytes {
			break
		}
		if withInput {
			input, err := w.input(ctx, r)
			if err != nil {
				return 0, err
			}
			items, bytes = append(items, item{input: input}), bytes+len(input.Data)
		}
		copied++
		items, bytes = append(items, item{result: r, number: copied}), bytes+Weight(r)
	}
	if err := w.publisher.Chain(ctx, len(items), w.drafter(items), end.Last); err != nil {
		return 0, err
	}
	w.end = &Position{Last: end.Last + uint64(len(items)), Number: copied}
	return copied, nil
}

func (w *writer) drafter(items []item) streams.Drafter {
	source := events.Source(w.store.Queue)
	return func(i int, d *streams.Draft) {
		if m := items[i].input; m != nil {
			d.Subject, d.Data = m.Subject, m.Data
			maps.Copy(d.Header, m.Header)
			return
		}
		r := items[i].result
		d.Subject, d.Data = w.store.Queue.Result(string(r.Outcome), r.ID, r.Group), events.AppendResult(d.Data, source, r)
		d.Set("Content-Type", events.Structured)
		d.Set(numberHeader, strconv.FormatUint(items[i].number, 10))
	}
}

func (w *writer) input(ctx context.Context, r *scheduler.Result) (*nats.Msg, error) {
	task, err := w.store.Tasks.Get(ctx, r.Seq)
	if err != nil {
		return nil, err
	}
	m := nats.NewMsg(w.store.InputSubject(strconv.FormatUint(r.Seq, 10)))
	if task != nil && task.Stored.Equal(r.Stored) {
		for key, values := range task.Header {
			if events.IsEventHeader(key) {
				m.Header[key] = values
			}
		}
		m.Data = task.Data
		const maxHeader = 63 << 10
		if size := m.Size() - len(m.Subject); size <= min(w.store.MaxPayload(), w.store.JournalBytes())-headerRoom-len(m.Subject) && size-len(m.Data) <= maxHeader {
			return m, nil
		}
		w.log.Warn("a failed task is too large to keep, and can be retried only until it is purged", "group", r.Group, "id", r.ID)
	}
	m.Header, m.Data = nats.Header{absentHeader: {"true"}}, nil
	return m, nil
}

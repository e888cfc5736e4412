package dispatcher

import (
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetlane/jetlane/processor/internal/scheduler"
	"github.com/jetlane/jetlane/processor/internal/streams"
)

// Status is a queue at one moment.
type Status struct {
	scheduler.Survey
	Time, Since time.Time
	Slots       int
	Workers     []WorkerStatus
	Totals      scheduler.Totals
	Timeline    []scheduler.Span
	Streams     []*jetstream.StreamInfo
}

// WorkerStatus is a worker that is there, or still has attempts.
type WorkerStatus struct {
	scheduler.Worker
	Running  int
	Draining bool
}

// Status describes one group or, with none given, up to limit of those whose name holds the text.
func (d *Dispatcher) Status(group, text string, limit int) (*Status, error) {
	s := &Status{Since: d.since}
	for _, stream := range []streams.Stream{d.Store.Tasks, d.Store.Journal, d.Store.Results} {
		info, err := stream.Info(d.ctx)
		if err != nil {
			return nil, err
		}
		s.Streams = append(s.Streams, info)
	}
	var read uint64
	err := d.look(func() {
		read, s.Time, s.Slots = d.sched.Read(), d.now, d.sched.Slots()
		s.Survey, s.Totals, s.Timeline, s.Workers = d.sched.Survey(text, limit), d.sched.Totals(), d.sched.Timeline(), d.listWorkers()
		if group != "" {
			s.Views = []scheduler.View{d.sched.View(group)}
		}
	})
	if err != nil {
		return nil, err
	}
	if last := s.Streams[0].State.LastSeq; last > read {
		s.Backlog += int(last - read)
		if group != "" {
			if err := d.countUnread(&s.Views[0], read); err != nil {
				return nil, err
			}
		}
	}
	s.Backlog = max(s.Backlog, 0)
	var headless []*scheduler.View
	for i := range s.Views {
		if v := &s.Views[i]; v.Head == nil && v.Count > 0 {
			headless = append(headless, v)
		}
	}
	return s, inParallel(headless, func(v *scheduler.View) error {
		m, err := d.Store.Tasks.Next(d.ctx, d.Store.Queue.Submit(v.Group), v.Next)
		if m != nil {
			v.Head = d.Rules.Task(m).Ticket
		}
		return err
	})
}

func (d *Dispatcher) countUnread(v *scheduler.View, read uint64) error {
	unread, err := d.Store.Tasks.Count(d.ctx, d.Store.Queue.Submit(v.Group), read+1)
	if v.Count == 0 && unread > 0 {
		if v.Next = read + 1; v.State == scheduler.Idle {
			v.State = scheduler.Ready
		}
	}
	v.Count += unread
	return err
}

func (d *Dispatcher) listWorkers() (workers []WorkerStatus) {
	for _, id := range slices.Sorted(maps.Keys(d.roster.members)) {
		if m, running := d.roster.members[id], d.sched.Busy(id); m.available() || running > 0 {
			workers = append(workers, WorkerStatus{scheduler.Worker{ID: id, Handlers: m.Handlers, Limit: m.Limit}, running, m.Draining})
		}
	}
	return workers
}

// Attempts returns those of a task's attempts that the dispatcher remembers.
func (d *Dispatcher) Attempts(seq uint64) ([]scheduler.Span, error) {
	var spans []scheduler.Span
	if err := d.look(func() { spans = d.sched.Timeline() }); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(spans, func(s scheduler.Span) bool { return s.Seq != seq }), nil
}

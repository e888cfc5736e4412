package dispatcher

import (
	"errors"

	"github.com/jetlane/jetlane/processor/internal/events"
	"github.com/jetlane/jetlane/processor/internal/scheduler"
	"github.com/jetlane/jetlane/processor/internal/streams"
)

// read follows the task stream for the loop.
func (d *Dispatcher) read(from uint64, mark scheduler.Mark) error {
	for {
		// A consumer dies with its server, so what is checked once it exists holds while it does.
		checked := false
		for msgs, err := range d.Store.Tasks.Follow(d.ctx, streams.Query{From: from}) {
			if err == nil && !checked {
				checked, err = true, d.Store.Tasks.Verify(d.ctx, mark)
			}
			if errors.Is(err, streams.ErrLost) || streams.IsMissing(err) {
				return err
			}
			if err != nil {
				break
			}
			if len(msgs) == 0 {
				continue
			}
			last := msgs[len(msgs)-1]
			if from = last.Seq + 1; last.Seq > mark.Seq {
				mark = scheduler.Mark{Seq: last.Seq, Stored: last.Stored}
			}
			select {
			case d.arrivals <- msgs:
			case <-d.ctx.Done():
			}
		}
		if streams.Sleep(d.ctx, streams.RetryPause) != nil {
			return nil
		}
	}
}

func (d *Dispatcher) arrive(msgs []events.Message) {
	d.ledger.changed = true
	d.countArrivals(len(msgs))
	for i := range msgs {
		m := &msgs[i]
		if read := d.sched.Read(); m.Seq <= read {
			continue
		} else if m.Seq > read+1 {
			d.reportVanished(int(m.Seq - read - 1))
		}
		group, _ := d.Store.Queue.Group(m.Subject) // decoding finds the same flaw
		d.sched.Arrive(m.Seq, group, m.Stored, func() *scheduler.Task { return d.Rules.NextTask(&d.stencil, m) })
	}
}

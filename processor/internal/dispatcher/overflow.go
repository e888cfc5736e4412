package dispatcher

import (
	"github.com/jetlane/jetlane/processor/internal/events"
	"github.com/jetlane/jetlane/processor/internal/scheduler"
	"github.com/jetlane/jetlane/processor/internal/streams"
)

// overflow takes a task from the read-ahead, or by a get for its subject.
type overflow struct{ d *Dispatcher }

func (o overflow) fetch(need *scheduler.Need) bool {
	d := o.d
	if need.Cached {
		d.sched.Release(need)
		return true
	}
	d.spawn(func() error {
		var msgs []events.Message
		err := streams.Retry(d.ctx, func() (err error) {
			msgs, err = d.Store.Tasks.NextBatch(d.ctx, d.Store.Queue.Submit(need.Group), need.From, need.Bytes)
			return err
		})
		tasks := make([]*scheduler.Task, len(msgs))
		var stencil events.Stencil
		for i := range msgs {
			tasks[i] = d.Rules.NextTask(&stencil, &msgs[i])
		}
		if err == nil {
			d.post(func() { d.reportVanished(d.sched.Load(need, tasks, scheduler.Overflow)) })
		}
		return nil
	})
	return true
}

package dispatcher

import (
	"slices"
	"time"

	"github.com/jetlane/jetlane/processor/internal/scheduler"
	"github.com/jetlane/jetlane/processor/internal/wire"
)

// watchers wait for a task that they did not submit. They last for a term, and ask again in the next.
type watchers struct {
	inboxes []string
	expiry  *time.Timer
}

// watch reports whether the inbox is the task's first watcher.
func (d *Dispatcher) watch(seq uint64, inbox string) (first bool) {
	w := d.watchers[seq]
	if first = w == nil; first {
		w = new(watchers)
		d.watchers[seq] = w
	}
	if !slices.Contains(w.inboxes, inbox) {
		w.inboxes = append(w.inboxes, inbox)
	}
	return first
}

// expireOnTime stands in for the tasks' own futures, which may be gone: the scheduler knows the
// deadlines only of the tasks that it has in memory.
func (d *Dispatcher) expireOnTime(refs []wire.Ref) error {
	tickets, err := d.tickets(refs)
	d.post(func() {
		for _, t := range tickets {
			if w := d.watchers[t.Seq]; w != nil && !t.Deadline.IsZero() {
				w.expiry = time.AfterFunc(t.Deadline.Sub(d.now), func() {
					d.post(func() { d.sched.Abort(t, scheduler.Expired) })
				})
			}
		}
	})
	return err
}

func (d *Dispatcher) unwatch(seq uint64) (inboxes []string) {
	w := d.watchers[seq]
	if w == nil {
		return nil
	}
	if delete(d.watchers, seq); w.expiry != nil {
		w.expiry.Stop()
	}
	return w.inboxes
}

func (d *Dispatcher) unwatchAll() {
	for seq := range d.watchers {
		d.unwatch(seq)
	}
}

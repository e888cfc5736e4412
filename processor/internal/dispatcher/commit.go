package dispatcher

import (
	"context"
	"slices"
	"time"

	"github.com/jetlane/jetlane/processor/internal/janitor"
	"github.com/jetlane/jetlane/processor/internal/journal"
	"github.com/jetlane/jetlane/processor/internal/results"
	"github.com/jetlane/jetlane/processor/internal/scheduler"
	"github.com/jetlane/jetlane/processor/internal/wire"
)

// A batch is decisions that are stored together, and what must wait until they are.
type batch struct {
	records    []scheduler.Record
	results    []*scheduler.Result
	orders     map[string]*wire.Orders // by worker
	after      []func()
	checkpoint *janitor.Checkpoint
	kind       journal.Kind
	cohort     cohort

	// From the writer.
	sent    time.Time
	written int
}

func (b *batch) ordersFor(worker string) *wire.Orders {
	o := b.orders[worker]
	if o == nil {
		if b.orders == nil {
			b.orders = map[string]*wire.Orders{}
		}
		o = new(wire.Orders)
		b.orders[worker] = o
	}
	return o
}

// ledger is what the loop knows of the journal.
type ledger struct {
	sent     time.Time // of the last append that succeeded
	written  int
	unstored int  // the size of the results in batches
	changed  bool // since the last snapshot

	snapshotAt      time.Time
	snapshotEnd     int // the value of written after it
	snapshotBytes   int
	snapshotRecords int
}

func (d *Dispatcher) gather(plan scheduler.Plan) {
	b := d.gathering
	if b.records == nil {
		b.records = plan.Records
	} else {
		b.records = append(b.records, plan.Records...)
	}
	for i, start := range plan.Starts {
		b.cohort.add(start.Fence)
		o := b.ordersFor(start.Worker)
		o.Starts = append(slices.Grow(o.Starts, len(plan.Starts)-i), startOrder(start.Progress, start.Body))
	}
	for _, record := range plan.Records {
		switch r := record.(type) {
		case *scheduler.Result:
			b.results = append(b.results, r)
			d.ledger.unstored += results.Weight(r)
		case *scheduler.Progress:
			if r.Abort != "" {
				o := b.ordersFor(r.Worker)
				o.Interrupts = append(o.Interrupts, wire.Interrupt{Fence: r.Fence, Outcome: r.Abort})
			}
		}
		d.logRecord(record)
	}
}

// afterCommit has the loop run f once all that is decided by now is stored.
func (d *Dispatcher) afterCommit(f func()) { d.gathering.after = append(d.gathering.after, f) }

// commit starts the next append, if none is in flight and there is a reason for one.
func (d *Dispatcher) commit() {
	b := d.gathering
	if d.appending || d.lingering() {
		return
	}
	d.ledger.changed = d.ledger.changed || len(b.records) > 0
	if d.snapshotDue() {
		b.checkpoint = d.checkpoint()
	}
	switch {
	case len(b.records) > 0 || b.checkpoint != nil || d.now.Sub(d.ledger.sent) >= d.Lease.Beat()*3/4:
		b.kind = journal.Changes
		d.gathering, d.appending = new(batch), true
		d.appends <- b
	case len(b.orders) > 0 || len(b.after) > 0:
		d.gathering = new(batch)
		d.publish(b)
	}
}

// snapshotDue keeps the cost of snapshots a small share of all writing, however large they are.
func (d *Dispatcher) snapshotDue() bool {
	const (
		timePerRecord = 50 * time.Microsecond
		busyBytes     = 32 << 20
		idleAge       = 5 * time.Minute
	)
	l := &d.ledger
	age, written := d.now.Sub(l.snapshotAt), l.written-l.snapshotEnd
	return written > min(max(busyBytes, 4*l.snapshotBytes), d.Store.JournalBytes()/8) || age > idleAge ||
		l.changed && age > d.Lease.Beat()+time.Duration(l.snapshotRecords)*timePerRecord
}

func (d *Dispatcher) checkpoint() *janitor.Checkpoint {
	c := &janitor.Checkpoint{Records: d.sched.Snapshot(), Read: d.sched.Read(), Mark: d.sched.Mark(), Taken: d.now}
	c.Floor, c.Unfinished = d.sched.Floor()
	d.ledger.changed, d.ledger.snapshotAt, d.ledger.snapshotRecords = false, d.now, len(c.Records)
	return c
}

// write appends the loop's batches.
func (d *Dispatcher) write() error {
	for {
		select {
		case b := <-d.appends:
			if err := d.store(b); err != nil {
				return err
			}
			d.appended <- b
		case <-d.ctx.Done():
			return nil
		}
	}
}

func (d *Dispatcher) store(b *batch) (err error) {
	w := d.journal
	w.Copied, _ = d.copier.State()
	if len(b.records) > 0 || b.checkpoint == nil {
		err = w.Append(d.ctx, b.kind, b.records)
	}
	if c := b.checkpoint; c != nil && err == nil {
		c.Written = w.Bytes
		c.Begin, err = w.Snapshot(d.ctx, c.Records)
	}
	b.sent, b.written = w.Sent, w.Bytes
	return err
}

// publish acts on a batch that is stored, or had nothing to store.
func (d *Dispatcher) publish(b *batch) {
	if !b.sent.IsZero() {
		d.appending, d.ledger.sent, d.ledger.written = false, b.sent, b.written
		d.followCohort(b)
	}
	for worker, o := range b.orders {
		d.order(worker, o)
	}
	d.reply(b.results)
	d.ledger.unstored -= d.copier.Add(b.results)
	d.routes.consumers.finished(b.results)
	if c := b.checkpoint; c != nil {
		d.ledger.snapshotBytes, d.ledger.snapshotEnd = b.written-c.Written, b.written
		d.janitor.Note(c)
	}
	for _, f := range b.after {
		f()
	}
}

// resign stores what has gathered, and leaves the journal so that a successor can go on at once.
func (d *Dispatcher) resign() {
	defer time.AfterFunc(d.Lease.Grace(), func() { d.end(context.DeadlineExceeded) }).Stop()
	d.readClock()
	if !d.awaitAppend() {
		return
	}
	last := d.gathering
	last.kind, last.checkpoint, d.gathering = journal.Changes, d.checkpoint(), new(batch)
	if !d.appendNow(last) {
		return
	}
	// A successor would finish the copy, but there may be none.
	patience := d.Lease.Grace() / 2
	if d.roster.hasOthers(d.ID) {
		patience = d.Lease.Beat() / 10
	}
	ctx, cancel := context.WithTimeout(d.ctx, patience)
	defer cancel()
	if d.copier.Flush(ctx) == nil {
		_ = d.Store.Journal.Purge(ctx, "", last.checkpoint.Begin) // only to shorten the replay
	}
	if d.appendNow(&batch{kind: journal.Resignation}) {
		d.workers.announce()
		_ = d.Store.Conn.FlushTimeout(d.Lease.Beat())
	}
}

func (d *Dispatcher) appendNow(b *batch) bool {
	d.appending = true
	d.appends <- b
	return d.awaitAppend()
}

func (d *Dispatcher) awaitAppend() bool {
	if d.appending {
		select {
		case b := <-d.appended:
			d.publish(b)
		case <-d.ctx.Done():
			return false
		}
	}
	return true
}

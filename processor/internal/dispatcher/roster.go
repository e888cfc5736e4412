package dispatcher

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jetlane/jetlane/processor/internal/events"
	"github.com/jetlane/jetlane/processor/internal/scheduler"
	"github.com/jetlane/jetlane/processor/internal/wire"
)

// HostMark separates a worker's name from the id of the server that it lives in, if that server
// is the sole owner of the store.
const HostMark = "@"

// outlives reports whether one process's running proves another dead: both lived in a server on
// this store, and the store's lock admits one at a time.
func outlives(living, other string) bool {
	_, host, embedded := strings.Cut(living, HostMark)
	_, otherHost, otherEmbedded := strings.Cut(other, HostMark)
	return embedded && otherEmbedded && host != otherHost
}

// roster is the workers, and those that had attempts when this term began.
type roster struct {
	epoch   uint64
	serial  uint64
	members map[string]*member
	// doubtUntil is when a worker's silence can again be blamed on the worker.
	doubtUntil time.Time
	checked    time.Time
}

type member struct {
	wire.Heartbeat           // the latest
	heard          time.Time // no permit was counted from a later time
	present        bool      // it has been heard from within a lease
}

func (m *member) available() bool { return m.present && !m.Draining }

func (r *roster) hasOthers(self string) bool {
	for id, m := range r.members {
		if id != self && m.available() {
			return true
		}
	}
	return false
}

// adopt leaves running attempts with their workers, whose permits date from before the journal fell silent.
func (d *Dispatcher) adopt(silentSince time.Time) {
	d.roster.checked = d.now
	for _, p := range d.sched.Running() {
		d.roster.members[p.Worker] = &member{heard: silentSince}
	}
}

func (d *Dispatcher) hear(r *wire.Report) {
	o := d.gathering.ordersFor(r.Worker)
	if r.Heartbeat != nil {
		d.hearBeat(r.Worker, r.Heartbeat, o)
	}
	room := d.roomForResults()
	o.Settled = slices.Grow(o.Settled, len(r.Ends))
	for _, end := range r.Ends {
		size := len(end.Output) + len(end.Message)
		if size > max(room, 0) {
			continue // the worker repeats it with each heartbeat
		}
		room -= size
		d.sched.End(end)
		d.cohort.end(end.Fence)
		o.Settled = append(o.Settled, end.Fence)
	}
	if m := d.roster.members[r.Worker]; m != nil && m.Draining && d.sched.Busy(r.Worker) == 0 {
		o.Released = true
	}
}

func (d *Dispatcher) hearBeat(id string, beat *wire.Heartbeat, o *wire.Orders) {
	m := d.roster.members[id]
	if m == nil {
		m = new(member)
		d.roster.members[id] = m
	}
	if beat.Sent <= m.Sent {
		return
	}
	isNew, wasAvailable := m.Sent == 0, m.available()
	m.Heartbeat, m.heard, m.present = *beat, d.now, true
	if isNew {
		d.welcome(id, beat)
	}
	if isNew || m.available() != wasAvailable {
		d.assign()
	}
	d.repair(id, beat.Held, o)
}

func (d *Dispatcher) welcome(id string, beat *wire.Heartbeat) {
	if beat.Slots > 0 {
		d.setSlots(beat.Slots, id)
	}
	for _, other := range slices.Sorted(maps.Keys(d.roster.members)) {
		if outlives(id, other) {
			d.lose(other)
		}
	}
}

func (d *Dispatcher) setSlots(slots int, by string) {
	if before := d.sched.Slots(); before != slots {
		d.Log.Info("concurrency changed", "from", before, "to", slots, "by", by)
		d.sched.SetSlots(slots)
	}
}

// repair resends what a worker has missed, and takes from it what is no longer its own.
func (d *Dispatcher) repair(id string, claims []wire.Claim, o *wire.Orders) {
	held := make(map[uint64]bool, len(claims))
	for _, c := range claims {
		if held[c.Fence] = true; d.sched.Attempt(c.Seq, c.Fence) == nil {
			o.Settled = append(o.Settled, c.Fence)
		}
	}
	for _, p := range d.sched.Running() {
		if p.Worker != id {
			continue
		}
		if !held[p.Fence] {
			o.Starts = append(o.Starts, startOrder(p, nil))
		}
		if p.Abort != "" {
			o.Interrupts = append(o.Interrupts, wire.Interrupt{Fence: p.Fence, Outcome: p.Abort})
		}
	}
}

// assign tells the scheduler who takes attempts, and the strictest rules that any process has.
func (d *Dispatcher) assign() {
	var workers []scheduler.Worker
	policy := d.Policy
	for id, m := range d.roster.members {
		// A process's rules outlast it for as long as its attempts can.
		if policy = policy.Merge(m.Policy); m.available() {
			workers = append(workers, scheduler.Worker{ID: id, Handlers: m.Handlers, Limit: m.Limit})
		}
	}
	distance := func(w scheduler.Worker) int {
		if w.ID == d.ID {
			return 0
		}
		return 1
	}
	slices.SortFunc(workers, func(a, b scheduler.Worker) int { return cmp.Or(distance(a)-distance(b), cmp.Compare(a.ID, b.ID)) })
	d.sched.SetPolicy(policy)
	d.sched.SetWorkers(workers)
}

func (d *Dispatcher) checkRoster() {
	r, lease := &d.roster, time.Duration(d.Lease)
	// After this process was cut off or frozen, workers get time to be heard again.
	if d.now.Sub(d.ledger.sent) > lease || d.now.Sub(r.checked) > lease {
		r.doubtUntil = d.now.Add(lease)
	}
	if r.checked = d.now; d.now.Before(r.doubtUntil) {
		return
	}
	for _, id := range slices.Sorted(maps.Keys(r.members)) {
		switch m := r.members[id]; {
		case d.now.Sub(m.heard) > d.Lease.Permit()+d.Lease.Grace():
			d.lose(id)
		case m.present && d.now.Sub(m.heard) > lease:
			if m.present = false; !m.Draining {
				d.assign()
			}
		}
	}
}

func (d *Dispatcher) lose(id string) {
	if attempts := d.sched.Busy(id); attempts > 0 {
		d.Log.Warn("a worker was lost; its attempts count as failed", "worker", id, "attempts", attempts)
	}
	d.sched.Lose(id)
	delete(d.roster.members, id)
	d.assign()
}

func startOrder(p *scheduler.Progress, body any) wire.Start {
	s := wire.Start{Claim: wire.Claim{Seq: p.Seq, Fence: p.Fence}, Group: p.Group, Attempt: p.Attempt, Stored: p.Stored}
	s.Event, _ = body.(*events.Event)
	return s
}

// order sends orders whose decisions are stored, with the worker's permit.
func (d *Dispatcher) order(id string, o *wire.Orders) {
	starts := o.Starts[:0]
	for _, s := range o.Starts {
		if p := d.sched.Attempt(s.Seq, s.Fence); p != nil {
			if !p.Deadline.IsZero() { // it travels as a duration, so that only this host's clock is asked
				s.Timeout = cmp.Or(p.Deadline.Sub(d.now), -1)
			}
			starts = append(starts, s)
		}
	}
	o.Starts = starts
	var until time.Duration
	if m := d.roster.members[id]; m != nil && m.Sent > 0 {
		until = m.Sent + d.Lease.Permit() - max(0, m.heard.Sub(d.ledger.sent))
	}
	parts := []*wire.Orders{o}
	if id != d.ID {
		parts = o.Split(d.Store.MaxPayload())
	}
	for _, part := range parts {
		d.roster.serial++
		part.Epoch, part.Serial, part.Until = d.roster.epoch, d.roster.serial, until
		d.workers.deliver(id, part)
	}
}

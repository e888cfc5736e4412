package dispatcher

import (
	"cmp"
	"time"
)

// maxLinger bounds the wait for a cohort after an append that was unusually slow.
const maxLinger = 2 * time.Millisecond

// A cohort is the attempts that one entry starts. If they are short and no slot is free, the next
// entry waits for their ends. Otherwise the slots split into two lots that take turns, and each
// round of them costs two appends.
type cohort struct {
	firstFence  uint64
	size, ended int
	awaitUntil  time.Time
}

func (c *cohort) add(fence uint64) { c.firstFence, c.size = cmp.Or(c.firstFence, fence), c.size+1 }

func (c *cohort) end(fence uint64) {
	if fence >= c.firstFence {
		c.ended++
	}
}

// outweighs reports whether the attempts that still run are more than stragglers beside so many results.
func (c *cohort) outweighs(results int) bool { return 4*(c.size-c.ended) > results }

// followCohort turns to the cohort of a batch that has just been stored. It is taken to be short if
// the one before has ended by now, and is worth no longer a wait than another append would take.
func (d *Dispatcher) followCohort(b *batch) {
	short := d.cohort.size > 0 && !d.cohort.outweighs(d.cohort.ended)
	d.cohort = b.cohort
	if short && d.sched.Full() {
		d.cohort.awaitUntil = d.now.Add(min(d.now.Sub(b.sent), maxLinger))
	}
}

func (d *Dispatcher) lingering() bool {
	b := d.gathering
	return len(b.records) > 0 && d.now.Before(d.cohort.awaitUntil) && d.cohort.outweighs(len(b.results))
}

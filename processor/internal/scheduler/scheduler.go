// Package scheduler decides which task runs when. It is a state machine with no I/O, clock or
// goroutine: time, tasks and reports go in, and a [Plan] comes out.
//
// It guarantees that a group's tasks start in sequence and one at a time, that a free slot goes
// to the oldest task that can run, that no more attempts run than there are slots, and that a
// task ends once. Its caller must store a plan's records before acting on the rest of it.
package scheduler

import (
	"math"
	"time"
)

// DefaultSlots is the limit of a queue for which none was ever set.
const DefaultSlots = 16

// Scheduler is the state of one queue.
type Scheduler struct {
	// What records restore.
	read     uint64
	mark     Mark
	fence    uint64
	slots    int
	groups   map[string]*lane
	loose    map[uint64]*lane    // ungrouped tasks
	unread   map[uint64]struct{} // tasks past read that need no turn
	progress map[uint64]*Progress
	paused   map[string]*Pause
	due      map[string]time.Time // see Throttle

	// What follows from that.
	backlog   int
	running   int
	load      map[string]int // running attempts by worker
	reserved  int            // slots that wait for a head
	cached    int            // bytes read ahead
	classes   []*class
	unknown   class // ready lanes whose head is not loaded
	unhandled heap[*lane]
	sleeping  heap[*lane]
	deadlines heap[*Task]
	loaded    []*lane // since the last plan
	turns     int64
	latest    *lane // the last to get a slot, which is looked up next

	// What the caller has told it.
	now     time.Time
	budget  int
	policy  Policy
	workers []Worker
	held    map[string]int
	gated   bool
	stalled bool

	plan   Plan
	totals Totals
	spans  []Span // a ring
	ended  int
}

// A Plan is what the scheduler has decided since the last one.
type Plan struct {
	Records []Record
	Starts  []Start
	Needs   []*Need
	Wake    time.Time // when the next plan is due if nothing happens; zero for never
}

// A Start is an attempt to hand to its worker.
type Start struct {
	*Progress
	Body any
}

// New returns the scheduler of an empty queue, which reads ahead by at most budget bytes.
func New(budget int, policy Policy) *Scheduler {
	return &Scheduler{
		slots:    DefaultSlots,
		groups:   map[string]*lane{},
		loose:    map[uint64]*lane{},
		unread:   map[uint64]struct{}{},
		progress: map[uint64]*Progress{},
		paused:   map[string]*Pause{},
		due:      map[string]time.Time{},
		load:     map[string]int{},
		held:     map[string]int{},
		totals:   Totals{Outcomes: map[Outcome]uint64{}},
		budget:   budget,
		policy:   policy,
	}
}

// SetTime tells the scheduler when the calls that follow happen. Only the wall clock counts: its
// times are stored, and a heap and a comparison must never disagree on which is earlier.
func (s *Scheduler) SetTime(now time.Time) { s.now = now.Round(0) }

// SetGated chooses whether a group's head must be delivered by its consumer before it starts.
func (s *Scheduler) SetGated(gated bool) { s.gated = gated }

// SetStalled chooses whether free slots are left empty and the stream unread, because the caller cannot keep up.
func (s *Scheduler) SetStalled(stalled bool) { s.stalled = stalled }

// Plan ends the tasks that are overdue, fills the free slots, and returns all that is decided.
func (s *Scheduler) Plan() Plan {
	now := timeKey(s.now)
	for t, ok := s.deadlines.due(now); ok; t, ok = s.deadlines.due(now) {
		s.Abort(t.Ticket, Expired)
	}
	for l, ok := s.sleeping.due(now); ok; l, ok = s.sleeping.due(now) {
		s.place(l)
	}
	for s.hasRoom() && s.fillSlot() {
	}
	for _, l := range s.loaded {
		if s.cached > s.budget && l.place.heap != nil {
			s.evict(l)
		}
	}
	s.loaded = nil

	plan := s.plan
	plan.Wake = s.wake()
	s.plan = Plan{}
	return plan
}

// Full reports whether a task that can run would have to wait for a running one to end.
func (s *Scheduler) Full() bool {
	return s.running+s.reserved >= s.slots || s.reserved >= s.spareCapacity()
}

func (s *Scheduler) hasRoom() bool {
	return !s.stalled && !s.Full() && !s.queueAllowedAt().After(s.now)
}

// fillSlot gives a slot to the first lane in line that some worker can take, if there is one.
func (s *Scheduler) fillSlot() bool {
	first, taker := s.unknown.ready.top(), (*taker)(nil)
	for _, c := range s.classes {
		if top := c.ready.top(); top != nil && (first == nil || top.key < first.key) {
			if t := s.idlest(c); t != nil {
				first, taker = top, t
			}
		}
	}
	if first == nil {
		return false
	}
	l := first.item
	l.place.leave()
	s.latest = l
	gated := s.gated && l.Group != "" && l.First == 0 && l.released != l.Next
	if head := l.head(); head == nil || head.Body == nil || gated {
		s.reserve(l, gated)
	} else {
		s.start(l, taker)
	}
	return true
}

func (s *Scheduler) wake() time.Time {
	next := int64(math.MaxInt64)
	if top := s.deadlines.top(); top != nil {
		next = top.key
	}
	if top := s.sleeping.top(); top != nil {
		next = min(next, top.key)
	}
	if allowed := s.queueAllowedAt(); allowed.After(s.now) {
		next = min(next, timeKey(allowed))
	}
	if next == math.MaxInt64 {
		return time.Time{}
	}
	return time.Unix(0, next)
}

// decide makes a fact true, by the same code that will replay it.
func (s *Scheduler) decide(r Record) {
	s.plan.Records = append(s.plan.Records, r)
	r.applyTo(s)
}

func (s *Scheduler) note(seq uint64, stored time.Time) {
	if seq > s.mark.Seq {
		s.mark = Mark{Seq: seq, Stored: stored}
	}
}

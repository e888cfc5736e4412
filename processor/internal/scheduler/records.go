package scheduler

import "time"

// A Record is a fact for the journal. It is never changed once made. Applying a snapshot's
// records and all later ones to a new scheduler restores the old one, less its read-ahead.
type Record interface{ applyTo(*Scheduler) }

// Progress is the state of a task that has been started and has no outcome yet.
type Progress struct {
	*Ticket
	Attempt   int  // attempts spent, the running one included
	Last      bool // no attempt may follow this one
	Fence     uint64
	Worker    string // empty between attempts
	Began     time.Time
	Abort     Outcome // set once the running attempt is to be interrupted
	RetryAt   time.Time
	LastError string
}

// Result is the end of a task.
type Result struct {
	*Ticket
	Verdict
	Outcome  Outcome
	Attempts int
	Time     time.Time
}

// Pause stops a group from starting tasks.
type Pause struct {
	Group     string
	FailedSeq uint64 // the task whose failure paused the group, if one did
	FailedID  string
	Reason    string
}

// Resume lifts a pause.
type Resume struct {
	Group string
	First uint64 // a task that runs ahead of the group's others, or 0
}

// Limit sets the number of slots.
type Limit struct{ Slots int }

// Position opens a snapshot.
type Position struct {
	Read  uint64
	Mark  Mark
	Fence uint64
}

// Cursor is a snapshot of a group that has work, or of an ungrouped task.
type Cursor struct {
	Group string
	Next  uint64 // every task before this one has ended
	Last  uint64 // the latest task that was read
	First uint64 // see Resume
	Count int    // tasks without an outcome
	Since time.Time
}

// Gap is a snapshot of a run of tasks that ended out of turn. With no group, it is
// one task that had not been read yet.
type Gap struct {
	Group    string
	From, To uint64
}

// Throttle is a snapshot of a rate limit: a group's or, with no group, the queue's.
type Throttle struct {
	Group string
	Due   time.Time
}

func (p *Progress) applyTo(s *Scheduler) {
	old := s.progress[p.Seq]
	s.vacate(old)
	s.progress[p.Seq] = p
	s.note(p.Seq, p.Stored)
	if p.Worker != "" {
		s.running++
		s.load[p.Worker]++
		s.fence = max(s.fence, p.Fence)
		if old == nil || old.Fence != p.Fence {
			s.charge(p.Group, p.Began)
		}
	}
	if l := s.lane(p.Seq, p.Group); l != nil {
		if l.First != p.Seq {
			l.advance(p.Seq)
		}
		s.place(l)
	}
}

func (r *Result) applyTo(s *Scheduler) {
	s.vacate(s.progress[r.Seq])
	delete(s.progress, r.Seq)
	s.note(r.Seq, r.Stored)
	l := s.lane(r.Seq, r.Group)
	switch {
	case l != nil && l.First == r.Seq:
		l.First = 0
	case r.Seq > s.read:
		s.unread[r.Seq] = struct{}{}
		return
	case l == nil:
		return
	case l.Next == r.Seq:
		l.advance(r.Seq + 1)
	default:
		l.skip(r.Seq)
	}
	s.uncache(l, r.Seq)
	s.count(l, -1)
	s.place(l)
}

func (p *Pause) applyTo(s *Scheduler) {
	s.paused[p.Group] = p
	s.placeGroup(p.Group)
}

func (r *Resume) applyTo(s *Scheduler) {
	delete(s.paused, r.Group)
	if r.First != 0 {
		s.promote(r.Group, r.First)
	}
	s.placeGroup(r.Group)
}

func (l *Limit) applyTo(s *Scheduler) { s.slots = l.Slots }

func (p *Position) applyTo(s *Scheduler) { s.read, s.mark, s.fence = p.Read, p.Mark, p.Fence }

func (c *Cursor) applyTo(s *Scheduler) { s.place(s.open(*c)) }

func (g *Gap) applyTo(s *Scheduler) {
	if l := s.groups[g.Group]; l != nil {
		l.gaps = append(l.gaps, *g)
	} else {
		s.unread[g.From] = struct{}{}
	}
}

func (t *Throttle) applyTo(s *Scheduler) {
	s.due[t.Group] = t.Due
	s.placeGroup(t.Group)
}

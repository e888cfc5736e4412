package scheduler

import (
	"cmp"
	"slices"
	"time"
)

// A lane holds the unfinished tasks of a group, or one ungrouped task. It exists only
// while there are any.
type lane struct {
	Cursor
	gaps  []Gap   // sorted; tasks past Next that have ended
	tasks []*Task // the read-ahead: a prefix of the unfinished tasks, in the order they will run
	bytes int

	place    node[*lane]
	state    State  // as of its last placing
	turn     int64  // its place in the round, under fair order
	need     *Need  // set while a slot waits for its head
	released uint64 // the head that its route has let through
	route    Route
}

func (l *lane) head() *Task {
	if len(l.tasks) == 0 {
		return nil
	}
	return l.tasks[0]
}

// parked reports whether the lane waits for more than a slot.
func (l *lane) parked() bool { return l.state != Running && l.state != Ready }

// from is the sequence of the head or, until that is loaded, a bound below it.
func (l *lane) from() uint64 { return cmp.Or(l.First, l.Next) }

func (l *lane) advance(next uint64) {
	l.Next = max(l.Next, next)
	for len(l.gaps) > 0 && l.gaps[0].From <= l.Next {
		l.Next = max(l.Next, l.gaps[0].To+1)
		l.gaps = l.gaps[1:]
	}
}

func (l *lane) holds(seq uint64) bool {
	_, ended := l.gap(seq)
	return seq >= l.Next && !ended
}

func (l *lane) gap(seq uint64) (index int, found bool) {
	return slices.BinarySearchFunc(l.gaps, seq, func(g Gap, seq uint64) int {
		return cmp.Compare(min(max(seq, g.From), g.To), seq)
	})
}

func (l *lane) skip(seq uint64) {
	if i, found := l.gap(seq); !found {
		l.gaps = slices.Insert(l.gaps, i, Gap{Group: l.Group, From: seq, To: seq})
	}
}

// skipLatest takes in a task that ended before it was read. A run of them shares one gap,
// so a flood of rejections costs no memory.
func (l *lane) skipLatest(seq uint64) {
	if end := len(l.gaps) - 1; end >= 0 && l.gaps[end].To == l.Last {
		l.gaps[end].To = seq
	} else {
		l.skip(seq)
	}
	l.Last = seq
}

func (l *lane) find(seq uint64) (index int, found bool) {
	if len(l.tasks) == 0 || l.tasks[0].Seq == seq {
		return 0, len(l.tasks) > 0
	}
	// The head may be out of sequence: see Resume.
	index, found = slices.BinarySearchFunc(l.tasks[1:], seq, func(t *Task, seq uint64) int { return cmp.Compare(t.Seq, seq) })
	return index + 1, found
}

func (s *Scheduler) lane(seq uint64, group string) *lane {
	if group == "" {
		return s.loose[seq]
	}
	if l := s.latest; l != nil && l.Count > 0 && l.Group == group {
		return l
	}
	return s.groups[group]
}

// headProgress is nil unless the head has been started. Until then, from may be another group's task.
func (s *Scheduler) headProgress(l *lane) *Progress {
	if p := s.progress[l.from()]; p != nil && p.Group == l.Group {
		return p
	}
	return nil
}

func (s *Scheduler) lanes(yield func(*lane) bool) {
	for _, l := range s.groups {
		if !yield(l) {
			return
		}
	}
	for _, l := range s.loose {
		if !yield(l) {
			return
		}
	}
}

func (s *Scheduler) open(c Cursor) *lane {
	l := &lane{Cursor: c}
	if c.Group == "" {
		s.loose[c.Next] = l
	} else {
		s.groups[c.Group] = l
	}
	s.backlog += c.Count
	return l
}

// count changes a lane's number of tasks, and closes it at none.
func (s *Scheduler) count(l *lane, change int) {
	l.Count += change
	s.backlog += change
	if l.Count > 0 {
		return
	}
	s.truncate(l, 0)
	if l.Group == "" {
		delete(s.loose, l.Last)
	} else {
		delete(s.groups, l.Group)
	}
}

// promote puts a task ahead of its group, and hides it from its place at the tail.
func (s *Scheduler) promote(group string, seq uint64) {
	l := s.groups[group]
	if l == nil {
		l = s.open(Cursor{Group: group, Next: s.read + 1, Last: s.read, Since: s.now})
	}
	if seq > s.read {
		s.unread[seq] = struct{}{}
		s.count(l, 1)
	} else {
		l.skip(seq)
	}
	l.First = seq
	s.truncate(l, 0)
	s.unreserve(l)
}

func (s *Scheduler) placeGroup(group string) {
	if l := s.groups[group]; l != nil {
		s.place(l)
	}
}

// place files a lane under what it waits for: a slot, a time, or an event that will place it again.
func (s *Scheduler) place(l *lane) {
	l.place.leave()
	if l.Count == 0 {
		s.unreserve(l)
		return
	}
	if head := l.head(); head != nil {
		l.Since = head.Stored
		if head.Seq != l.First {
			l.advance(head.Seq)
		}
	}
	state, wake := s.state(l)
	l.state = state
	switch state {
	case Running:
		l.turn = 0
	case Ready:
		if l.need == nil {
			s.classOf(l).ready.push(&l.place, l, s.rank(l))
		}
		return
	case NoWorker:
		s.unhandled.push(&l.place, l, s.rank(l))
	case Retrying, Scheduled, Throttled:
		s.sleeping.push(&l.place, l, timeKey(wake))
	case Paused, Idle:
	}
	s.unreserve(l)
	if l.parked() && s.cached > s.budget/4 {
		s.evict(l)
	}
}

func (s *Scheduler) rank(l *lane) int64 {
	if !s.policy.Fair {
		return int64(l.from())
	}
	if l.turn == 0 {
		s.turns++
		l.turn = s.turns
	}
	return l.turn
}

// state says what a lane is doing and, if it waits for a time, until when.
func (s *Scheduler) state(l *lane) (State, time.Time) {
	head, progress := l.head(), s.headProgress(l)
	switch {
	case progress != nil && progress.Worker != "":
		return Running, time.Time{}
	case s.paused[l.Group] != nil || s.held[l.Group] > 0:
		return Paused, time.Time{}
	case progress != nil && progress.RetryAt.After(s.now):
		return Retrying, progress.RetryAt
	case head != nil && head.NotBefore.After(s.now):
		return Scheduled, head.NotBefore
	case s.classOf(l) == nil:
		return NoWorker, time.Time{}
	}
	if allowed := s.groupAllowedAt(l.Group); allowed.After(s.now) {
		return Throttled, allowed
	}
	return Ready, time.Time{}
}

// timeKey saturates where UnixNano would overflow.
func timeKey(t time.Time) int64 { return int64(t.Sub(time.Unix(0, 0))) }

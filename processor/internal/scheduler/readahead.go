package scheduler

import (
	"fmt"
	"slices"
	"time"
)

// The read-ahead's budget is spent in tiers, so that work which cannot run never crowds out
// work which can. Past 1/4, lanes that cannot run give their share back. Past 3/8, reading
// stops unless a slot is free. Past 1/2, only heads are taken in. The rest is for loads.

// Route is the way by which a group's head reached the scheduler.
type Route int

// The routes.
const (
	Overflow Route = iota
	Consumer
)

// A Need asks for a lane's head. A slot waits until [Scheduler.Load] or [Scheduler.Release] answers.
type Need struct {
	Group  string
	From   uint64 // the first sequence that may be the head
	Bytes  int    // how much may be loaded beyond the head
	Gated  bool   // the group's consumer should deliver it
	Cached bool   // the read-ahead has it, so Release is answer enough

	lane *lane
	upto uint64
}

// Waiting reports whether the need still wants an answer.
func (n *Need) Waiting() bool { return n.lane.need == n }

// Read is the sequence up to which the scheduler has been shown the task stream.
func (s *Scheduler) Read() uint64 { return s.read }

// Lanes is the number of groups that have work, an ungrouped task counting as one.
func (s *Scheduler) Lanes() int { return len(s.groups) + len(s.loose) }

// Hungry reports whether the scheduler should be shown more of the task stream.
func (s *Scheduler) Hungry() bool {
	if s.stalled {
		return false
	}
	// Fair order and backlog limits have to see every newcomer.
	return s.cached < s.budget*3/8 || s.policy.Fair || s.policy.MaxGroupBacklog > 0 || s.hasRoom()
}

// Arrive shows the scheduler the stream's next task. It calls decode only if it wants more of
// the task than to count it.
func (s *Scheduler) Arrive(seq uint64, group string, stored time.Time, decode func() *Task) {
	l := s.lane(seq, group)
	if _, ended := s.unread[seq]; !ended && l != nil && s.overBacklog(l, seq) {
		if t := decode(); !t.Retried {
			s.finish(t.Ticket, Rejected, Verdict{
				Code:    CodeBacklogFull,
				Message: fmt.Sprintf("the group already has %d unfinished tasks, the most that max_group_backlog allows", l.Count),
			})
		}
	}
	s.read = seq
	s.note(seq, stored)
	if _, ended := s.unread[seq]; ended {
		delete(s.unread, seq)
		if l != nil {
			l.skipLatest(seq)
		}
		return
	}
	if l == nil {
		l = s.open(Cursor{Group: group, Next: seq, Since: stored})
	}
	isHead := l.Count == 0
	wanted := isHead || s.hasRoomBehind(l)
	l.Last = seq
	s.count(l, 1)
	if wanted {
		s.cache(l, decode())
	}
	if isHead {
		if s.cached > s.budget*3/4 {
			s.evict(l)
		}
		s.place(l)
	}
}

func (s *Scheduler) hasRoomBehind(l *lane) bool {
	share := s.budget / 2
	if l.parked() {
		share = s.budget / 4
	}
	return l.Count == len(l.tasks) && s.cached < share && l.bytes < s.budget/16
}

func (s *Scheduler) overBacklog(l *lane, seq uint64) bool {
	limit := s.policy.MaxGroupBacklog
	// Up to the mark, tasks are being read again after a recovery, and were let in before.
	return limit > 0 && l.Count >= limit && seq > s.mark.Seq
}

// Load answers a need with the group's tasks from its sequence on, in order and with none left
// out. It returns how many tasks prove to have vanished from the stream.
func (s *Scheduler) Load(n *Need, tasks []*Task, route Route) (vanished int) {
	if !n.Waiting() {
		return 0
	}
	l := n.lane
	s.unreserve(l)
	defer s.place(l)
	if n.From > l.from() {
		return 0 // it was for a promoted task, which has ended since
	}
	if p := s.headProgress(l); p != nil && p.Seq <= n.upto && !slices.ContainsFunc(tasks, func(t *Task) bool { return t.Seq <= p.Seq }) {
		s.finish(p.Ticket, Failed, Verdict{Code: CodeTaskLost, Message: "the task was removed from its stream"})
		return 1
	}
	if len(tasks) == 0 || tasks[0].Seq > n.upto {
		return s.forget(l, n.upto)
	}
	if head := l.head(); head != nil && head.Body == nil {
		s.truncate(l, 0)
	}
	refill := len(l.tasks) == 0
	for _, t := range tasks {
		if t.Seq > n.upto || l.Count == 0 {
			break
		}
		if refill && (t.Seq == l.First || l.First == 0 && l.holds(t.Seq)) {
			s.cache(l, t)
		}
		if len(l.tasks) == 0 && l.First == 0 && t.Seq >= l.Next {
			l.advance(t.Seq + 1)
		}
		if head := l.head(); head != nil && head.Seq == t.Seq {
			l.released, l.route = t.Seq, route
		}
	}
	s.loaded = append(s.loaded, l)
	return 0
}

// Release answers a need whose head is cached, and which no consumer will deliver.
func (s *Scheduler) Release(n *Need) {
	if l := n.lane; n.Waiting() {
		s.unreserve(l)
		l.released, l.route = l.from(), Overflow
		s.place(l)
	}
}

// forget gives up on a lane's tasks up to a sequence, which someone has removed from the stream.
func (s *Scheduler) forget(l *lane, upto uint64) (vanished int) {
	before := l.Count
	s.truncate(l, 0)
	if l.First != 0 {
		l.First = 0
		s.count(l, -1)
	} else if l.advance(upto + 1); l.Next > l.Last {
		s.count(l, -l.Count)
	}
	return before - l.Count
}

func (s *Scheduler) reserve(l *lane, gated bool) {
	head := l.head()
	l.need = &Need{Group: l.Group, From: l.from(), Gated: gated, Cached: head != nil && head.Body != nil, lane: l, upto: l.Last}
	if l.First != 0 {
		l.need.upto = l.First
	} else if l.Count > 1 && !gated {
		l.need.Bytes = min(s.budget/64, max(0, s.budget-s.cached)/max(len(s.groups), s.slots))
	}
	s.reserved++
	s.plan.Needs = append(s.plan.Needs, l.need)
}

func (s *Scheduler) unreserve(l *lane) {
	if l.need != nil {
		l.need = nil
		s.reserved--
	}
}

func (s *Scheduler) cache(l *lane, t *Task) {
	if t.Flaw != "" && s.progress[t.Seq] == nil {
		s.finish(t.Ticket, Rejected, Verdict{Code: CodeInvalidTask, Message: t.Flaw})
		return
	}
	l.tasks = append(l.tasks, t)
	s.weigh(l, t.Size)
	if !t.Deadline.IsZero() {
		s.deadlines.push(&t.expiry, t, timeKey(t.Deadline))
	}
}

func (s *Scheduler) uncache(l *lane, seq uint64) {
	i, found := l.find(seq)
	if !found {
		return
	}
	s.drop(l, l.tasks[i])
	if i == 0 {
		l.tasks[0] = nil
		l.tasks = l.tasks[1:]
	} else {
		l.tasks = slices.Delete(l.tasks, i, i+1)
	}
}

// evict keeps only what is needed to schedule and expire the head.
func (s *Scheduler) evict(l *lane) {
	if head := l.head(); head != nil {
		s.truncate(l, 1)
		s.weigh(l, -head.Size)
		head.Size, head.Body = 0, nil
	}
}

func (s *Scheduler) truncate(l *lane, keep int) {
	if len(l.tasks) <= keep {
		return
	}
	for _, t := range l.tasks[keep:] {
		s.drop(l, t)
	}
	l.tasks = append([]*Task(nil), l.tasks[:keep]...)
}

func (s *Scheduler) drop(l *lane, t *Task) {
	t.expiry.leave()
	s.weigh(l, -t.Size)
}

func (s *Scheduler) weigh(l *lane, change int) {
	l.bytes += change
	s.cached += change
}

package scheduler

import (
	"cmp"
	"slices"
)

func (s *Scheduler) start(l *lane, t *taker) {
	head := l.head()
	p := &Progress{Ticket: head.Ticket, Attempt: 1, Fence: s.fence + 1, Worker: t.worker.ID, Began: s.now}
	if before := s.progress[head.Seq]; before != nil {
		p.Attempt, p.LastError = before.Attempt+1, before.LastError
	}
	p.Last = p.Attempt >= t.maxAttempts
	s.tally(l, p)
	s.plan.Starts = append(s.plan.Starts, Start{Progress: p, Body: head.Body})
	s.decide(p)
}

// Attempt returns the running attempt of a task if it has this fence, or else nil.
func (s *Scheduler) Attempt(seq, fence uint64) *Progress {
	if p := s.progress[seq]; p != nil && p.Worker != "" && p.Fence == fence {
		return p
	}
	return nil
}

// Running returns the attempts that hold slots, in the order that they started.
func (s *Scheduler) Running() []*Progress {
	running := make([]*Progress, 0, s.running)
	for _, p := range s.progress {
		if p.Worker != "" {
			running = append(running, p)
		}
	}
	slices.SortFunc(running, func(a, b *Progress) int { return cmp.Compare(a.Fence, b.Fence) })
	return running
}

// End frees an attempt's slot and decides what becomes of its task. It ignores an attempt that
// is not running: one that has ended before, or was given away.
func (s *Scheduler) End(e End) {
	p := s.Attempt(e.Seq, e.Fence)
	if p == nil {
		return
	}
	outcome := s.judge(p, e)
	s.remember(Span{Progress: p, End: s.now, Outcome: outcome, Error: e.Message})
	switch outcome {
	case "":
		s.backOff(*p, e)
	case Canceled, Expired:
		s.finish(p.Ticket, outcome, abortVerdict(outcome))
	default:
		s.finish(p.Ticket, outcome, e.Verdict)
	}
}

// judge returns no outcome if the task is to be tried again.
func (s *Scheduler) judge(p *Progress, e End) Outcome {
	switch {
	case e.Code == "":
		return Succeeded // even if it was interrupted: the work is done, and its caller should know
	case p.Abort != "":
		return p.Abort
	case !p.Deadline.IsZero() && !s.now.Before(p.Deadline):
		return Expired
	case e.Unspent || e.Retry && !p.Last:
		return ""
	}
	return Failed
}

func (s *Scheduler) backOff(p Progress, e End) {
	if e.Unspent {
		p.Attempt--
	}
	p.Worker, p.LastError, p.RetryAt = "", Brief(e.Message), s.now.Add(e.Delay)
	if !p.Deadline.IsZero() && p.Deadline.Before(p.RetryAt) {
		p.RetryAt = p.Deadline
	}
	s.decide(&p)
}

// Abort ends a task as canceled or expired: at once if it waits, and when its handler returns
// if it runs. It reports whether the task was still unfinished.
func (s *Scheduler) Abort(t *Ticket, outcome Outcome) bool {
	if !s.Pending(t.Seq, t.Group) {
		return false
	}
	switch p := s.progress[t.Seq]; {
	case p == nil || p.Worker == "":
		s.finish(t, outcome, abortVerdict(outcome))
	case p.Abort == "":
		interrupted := *p
		interrupted.Abort = outcome
		s.decide(&interrupted)
	}
	return true
}

func abortVerdict(outcome Outcome) Verdict {
	if outcome == Expired {
		return Verdict{Code: string(Expired), Message: "the task's deadline passed"}
	}
	return Verdict{Code: string(Canceled), Message: "the task was canceled"}
}

func (s *Scheduler) finish(t *Ticket, outcome Outcome, v Verdict) {
	// The pause goes first: a crash may store only some of a plan's records.
	if outcome == Failed && s.policy.PauseOnFailure && t.Group != "" {
		s.decide(&Pause{Group: t.Group, FailedSeq: t.Seq, FailedID: t.ID, Reason: Brief(v.Message)})
	}
	r := &Result{Ticket: t, Verdict: v, Outcome: outcome, Time: s.now}
	if p := s.progress[t.Seq]; p != nil {
		r.Attempts = p.Attempt
	}
	s.totals.Outcomes[outcome]++
	s.decide(r)
}

func (s *Scheduler) vacate(p *Progress) {
	if p == nil || p.Worker == "" {
		return
	}
	s.running--
	if s.load[p.Worker]--; s.load[p.Worker] == 0 {
		delete(s.load, p.Worker)
	}
}

// Pending reports whether a task of the stream has yet to end.
func (s *Scheduler) Pending(seq uint64, group string) bool {
	l := s.lane(seq, group)
	if l != nil && l.First == seq {
		return true
	}
	if seq > s.read {
		_, ended := s.unread[seq]
		return !ended
	}
	return l != nil && l.holds(seq)
}

// Ticket returns an unfinished task's ticket if that is in memory, or else nil.
func (s *Scheduler) Ticket(seq uint64, group string) *Ticket {
	if p := s.progress[seq]; p != nil && p.Group == group {
		return p.Ticket
	}
	if l := s.lane(seq, group); l != nil {
		if i, found := l.find(seq); found {
			return l.tasks[i].Ticket
		}
	}
	return nil
}

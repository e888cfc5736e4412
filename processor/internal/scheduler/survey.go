package scheduler

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// State is what a group is doing.
type State string

// The states.
const (
	Running   State = "running"
	Ready     State = "ready"
	Retrying  State = "retrying"
	Scheduled State = "scheduled"
	Throttled State = "throttled"
	Paused    State = "paused"
	NoWorker  State = "no_worker"
	Idle      State = "idle"
)

// Stuck reports whether a group in this state is held up by a fault or a person.
func (s State) Stuck() bool { return s == Paused || s == NoWorker || s == Retrying }

// View describes a group, or an ungrouped task.
type View struct {
	Cursor
	State    State
	Wake     time.Time
	Head     *Ticket // nil if not in memory
	Progress *Progress
	Pause    *Pause
}

// Survey describes the queue as far as it has been read.
type Survey struct {
	Running, Backlog int
	Groups, Stuck    int
	Oldest           time.Time
	Views            []View
}

// Survey lists at most limit groups whose name holds the text: the stuck ones first, then the oldest.
func (s *Scheduler) Survey(text string, limit int) Survey {
	type ranked struct {
		lane *lane
		rank uint64
	}
	survey := Survey{Running: s.running, Backlog: s.Backlog()}
	var best []ranked
	consider := func(l *lane, stuck bool) {
		survey.Groups++
		rank := l.from()
		if stuck {
			survey.Stuck++
		} else {
			rank |= 1 << 63
		}
		if len(best) == limit && (limit == 0 || rank >= best[limit-1].rank) || !strings.Contains(l.Group, text) {
			return
		}
		i, _ := slices.BinarySearchFunc(best, rank, func(r ranked, rank uint64) int { return cmp.Compare(r.rank, rank) })
		best = slices.Insert(best, i, ranked{l, rank})
		best = best[:min(len(best), limit)]
	}
	for l := range s.lanes {
		if survey.Oldest.IsZero() || l.Since.Before(survey.Oldest) {
			survey.Oldest = l.Since
		}
		consider(l, l.state.Stuck())
	}
	for group, p := range s.paused {
		if s.groups[group] == nil {
			consider(&lane{Cursor: Cursor{Group: group, Next: p.FailedSeq}}, true)
		}
	}
	for _, r := range best {
		survey.Views = append(survey.Views, s.view(r.lane))
	}
	return survey
}

// View describes one group, which may be idle.
func (s *Scheduler) View(group string) View {
	return s.view(cmp.Or(s.groups[group], &lane{Cursor: Cursor{Group: group}}))
}

func (s *Scheduler) view(l *lane) View {
	v := View{Cursor: l.Cursor, State: Idle, Pause: s.paused[l.Group]}
	switch {
	case l.Count > 0:
		v.Next = l.from()
		v.State, v.Wake = s.state(l)
		v.Head, v.Progress = s.Ticket(v.Next, l.Group), s.headProgress(l)
		if allowed := s.queueAllowedAt(); v.State == Ready && allowed.After(s.now) {
			v.State, v.Wake = Throttled, allowed
		}
	case v.Pause != nil:
		v.State = Paused
	}
	return v
}

// Backlog is the number of unfinished tasks, less the sequences past [Scheduler.Read].
func (s *Scheduler) Backlog() int { return s.backlog - len(s.unread) }

// Unhandled returns the first task that waits because no worker handles its type, and how many do.
func (s *Scheduler) Unhandled() (*Ticket, int) {
	if top := s.unhandled.top(); top != nil {
		return top.item.head().Ticket, len(s.unhandled.entries)
	}
	return nil, 0
}

package scheduler

import "fmt"

// Leaks describes what the scheduler holds, or is empty if that is nothing.
func (s *Scheduler) Leaks() (leaks string) {
	for name, count := range map[string]int{
		"running": s.running, "reserved": s.reserved, "cached": s.cached, "backlog": s.backlog, "groups": len(s.groups),
		"loose": len(s.loose), "unread": len(s.unread), "progress": len(s.progress), "load": len(s.load),
		"deadlines": len(s.deadlines.entries), "sleeping": len(s.sleeping.entries), "unknown": len(s.unknown.ready.entries),
	} {
		if count != 0 {
			leaks += fmt.Sprintf("%s=%d ", name, count)
		}
	}
	return leaks
}

// Cached is the size of the read-ahead.
func (s *Scheduler) Cached() int { return s.cached }

package wake

import "time"

// Alarm is a signal that the clock raises too. Unlike a timer's channel, it adds nothing to the
// cost of a select. It belongs to one goroutine, which must expect it to ring early.
type Alarm struct {
	Signal
	timer *time.Timer
	at    time.Time
}

// NewAlarm returns an alarm that rings at once. It must be stopped.
func NewAlarm() *Alarm {
	s := NewSignal()
	return &Alarm{Signal: s, timer: time.AfterFunc(0, s.Raise)}
}

// RingWithin leaves an earlier ring as it is set, since waking once for nothing costs less than
// setting a timer each time.
func (a *Alarm) RingWithin(wait time.Duration, now time.Time) {
	if at := now.Add(wait); at.Before(a.at) || !a.at.After(now) {
		a.timer.Reset(wait)
		a.at = at
	}
}

// Stop releases the timer.
func (a *Alarm) Stop() { a.timer.Stop() }

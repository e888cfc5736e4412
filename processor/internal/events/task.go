package events

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jetlane/jetlane/processor/internal/scheduler"
	"github.com/jetlane/jetlane/subjects"
)

// taskOverhead is the memory that a task holds besides its event.
const taskOverhead = 320

// RetryPrefix begins the Nats-Msg-Id of a task that repeats a failed one.
const RetryPrefix = "retry-"

// Message is a message of a stream.
type Message struct {
	Seq     uint64
	Subject string
	Header  map[string][]string
	Data    []byte
	Stored  time.Time
}

// Rules are what a queue asks of its tasks.
type Rules struct {
	Queue         subjects.Queue
	ReplyPrefixes []string
}

// CheckReply refuses a subject that Jetlane must not publish to on a caller's word.
func (r Rules) CheckReply(subject string) error {
	allowed := slices.ContainsFunc(r.ReplyPrefixes, func(prefix string) bool { return strings.HasPrefix(subject, prefix) })
	if !allowed || len(subject) > maxCarriedBytes || !subjects.IsLiteral(subject) {
		return fmt.Errorf("attribute %q must be a subject under %s, not %s", ReplyTo, strings.Join(r.ReplyPrefixes, " or "), quote(subject))
	}
	return nil
}

// Task reads a message of the task stream. Its body is an *[Event]. A message that is no valid task
// becomes one with a flaw.
func (r Rules) Task(m *Message) *scheduler.Task { return r.NextTask(new(Stencil), m) }

// NextTask is [Rules.Task] for one of a run of messages.
func (r Rules) NextTask(s *Stencil, m *Message) *scheduler.Task {
	group, misfiled := r.Queue.Group(m.Subject)
	e, flaw := s.Read(m.Header, m.Data)
	if e.ID == "" {
		e.ID = PlainID(m.Seq)
	}
	if e.Source == "" {
		e.Source = Source(r.Queue)
	}
	t := &scheduler.Task{Body: &e, Size: e.Size() + taskOverhead}
	t.Ticket = &scheduler.Ticket{
		Seq: m.Seq, Group: group, Stored: m.Stored, ID: e.ID, Type: e.Type,
		CorrelationID: e.Get(CorrelationID), TraceParent: e.Get(TraceParent),
	}
	if inbox := e.Get(ReplyTo); inbox != "" {
		if err := r.CheckReply(inbox); err != nil {
			flaw = cmp.Or(flaw, err)
		} else {
			t.ReplyTo = inbox
		}
	}
	if key := e.Get(PartitionKey); key != "" && group == "" && flaw == nil {
		flaw = cmp.Or(subjects.CheckGroup(key), fmt.Errorf("a task with a %q must be published to %.800s to keep its order", PartitionKey, r.Queue.Submit(key)))
	}
	if flaw = cmp.Or(misfiled, flaw); flaw != nil {
		t.Flaw = Clip(flaw.Error())
		dropUnfit(t.Ticket)
		return t
	}
	id := m.Header["Nats-Msg-Id"]
	t.Retried = len(id) > 0 && strings.HasPrefix(id[0], RetryPrefix)
	t.Deadline, t.NotBefore = e.Time(ExpiryTime), e.Time(NotBefore)
	return t
}

// dropUnfit keeps the attributes that a task is rejected for out of its result.
func dropUnfit(t *scheduler.Ticket) {
	for _, value := range []*string{&t.ID, &t.Type, &t.CorrelationID, &t.TraceParent} {
		if checkCarried("", *value) != nil {
			*value = ""
		}
	}
	t.ID = cmp.Or(t.ID, PlainID(t.Seq))
}

// PlainID is the id of a task that came without one.
func PlainID(seq uint64) string { return strconv.FormatUint(seq, 10) }

const sourcePrefix = "/jetlane/"

// Source is the source of a queue's results and plain tasks.
func Source(q subjects.Queue) string { return sourcePrefix + string(q) }

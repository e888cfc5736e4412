package processor

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nuid"

	"github.com/jetlane/jetlane/processor/internal/client"
	"github.com/jetlane/jetlane/processor/internal/events"
	"github.com/jetlane/jetlane/processor/internal/scheduler"
	"github.com/jetlane/jetlane/processor/internal/wire"
)

// serveCalls turns requests into tasks. Only the dispatcher does so, one request after another,
// which keeps each connection's calls in order.
func (s *service) serveCalls() (stop func(context.Context), err error) {
	var subs []*nats.Subscription
	stop = func(ctx context.Context) {
		for _, sub := range subs {
			drained := sub.StatusChanged(nats.SubscriptionClosed)
			if s.Store.Connected() == nil && sub.Drain() == nil {
				select {
				case <-drained:
				case <-ctx.Done():
				}
			}
			_ = sub.Unsubscribe()
		}
	}
	for _, subject := range []string{s.Store.Queue.Call(""), s.Store.Queue.Call("") + ".>"} {
		// In a queue group, a deposed dispatcher that has yet to notice cannot store a call a second time.
		sub, err := s.Store.Conn.QueueSubscribe(subject, "jetlane", s.call)
		if err != nil {
			return stop, err
		}
		subs = append(subs, sub)
	}
	return stop, nil
}

func (s *service) call(m *nats.Msg) {
	inbox := s.answerable(m.Reply)
	group, misfiled := s.Store.Queue.Group(m.Subject)
	e, flaw := events.Read(m.Header, m.Data)
	ticket := &scheduler.Ticket{Group: group, ID: e.ID, Type: e.Type}
	if err := cmp.Or(misfiled, flaw); err != nil {
		s.refuse(inbox, &scheduler.Ticket{Group: group}, invalid("task", err))
		return
	}
	// An inbox that travels in the task is answered by whichever process dispatches by then.
	addressed := e.Get(events.ReplyTo) == "" && s.Rules.CheckReply(inbox) == nil
	if addressed {
		e.Set(events.ReplyTo, inbox)
	}
	task := &client.Submission{Event: e, Untracked: true}
	if e.ID == "" {
		task.MessageID = nuid.Next()
	}
	p := new(client.Promise)
	if err := s.client.Submit(p, group, task); err != nil {
		s.refuse(inbox, ticket, err)
		return
	}
	go func() {
		seq, duplicate, err := s.stored(p)
		if err != nil {
			s.refuse(inbox, ticket, err)
		} else if inbox != "" && (duplicate || !addressed) {
			s.forward(wire.Ref{Seq: seq, Group: group, ID: cmp.Or(ticket.ID, events.PlainID(seq))}, inbox)
		}
	}()
}

func (s *service) forward(ref wire.Ref, inbox string) {
	if _, r, _ := s.find(ref, inbox); r != nil { // otherwise it is to come, or the caller's wait times out
		s.Send(inbox, r)
	}
}

// refuse answers a call that was not stored. The answer has the form of a result because some
// callers see nothing but the body.
func (s *service) refuse(inbox string, ticket *scheduler.Ticket, err error) {
	if inbox == "" {
		s.Warn("a call with no inbox was not stored", "group", ticket.Group, "error", err)
		return
	}
	if s.Context().Err() != nil {
		err = errors.Join(ErrMaybeStored, err)
	}
	failure, _ := client.Describe(err)
	if errors.Is(err, ErrInvalid) {
		failure.Code = scheduler.CodeInvalidTask
	}
	s.Send(inbox, &scheduler.Result{
		Ticket: ticket, Outcome: scheduler.Rejected, Time: time.Now(),
		Verdict: scheduler.Verdict{Code: failure.Code, Message: failure.Message},
	})
}

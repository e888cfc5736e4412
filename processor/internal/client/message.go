package client

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetlane/jetlane/processor/internal/events"
	"github.com/jetlane/jetlane/processor/internal/streams"
)

// address drops the tasks that ended in the buffer, and gives the others the client's inbox. Nobody
// else resolves a promise that is being sent, so it needs no lock.
func (s *sender) address(batch []*parcel) []*parcel {
	batch = slices.DeleteFunc(batch, func(p *parcel) bool { return p.resolved })
	inbox := []events.Attribute{{Name: events.ReplyTo, Value: s.inbox}}
	for _, p := range batch {
		e := &p.task.Event
		p.watch = e.Get(events.ReplyTo) != ""
		switch {
		case p.watch || p.task.Untracked:
		case len(e.Attributes) == 0:
			e.Attributes = inbox
		default:
			e.Set(events.ReplyTo, s.inbox)
		}
	}
	return batch
}

func (s *sender) drafter(batch []*parcel) streams.Drafter {
	return func(i int, d *streams.Draft) {
		task := batch[i].task
		d.Subject, d.Data = s.Store.Queue.Submit(batch[i].Group), task.Event.Message(d.Header, d.Data, task.Marshaled)
		id := task.MessageID
		if id == "" {
			id = messageID(d.Subject, &task.Event)
		}
		d.Set(jetstream.MsgIDHeader, id)
	}
}

func messageID(subject string, e *events.Event) string {
	var scratch [256]byte
	identity := scratch[:0]
	for _, part := range [...]string{subject, "\n", e.Source, "\n", e.ID} {
		identity = append(identity, part...)
	}
	sum := sha256.Sum256(identity)
	return string(hex.AppendEncode(scratch[:0], sum[:16]))
}

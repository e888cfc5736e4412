package wire

import (
	"iter"
	"sync"

	"github.com/jetlane/jetlane/processor/internal/scheduler"
)

// The tags of records. They are stored, so each keeps its number for good.
const (
	tagProgress uint64 = iota + 1
	tagResult
	tagPause
	tagResume
	tagLimit
	tagPosition
	tagCursor
	tagGap
	tagThrottle
)

var newRecord = map[uint64]func() scheduler.Record{
	tagProgress: func() scheduler.Record { return &scheduler.Progress{Ticket: new(scheduler.Ticket)} },
	tagResult:   func() scheduler.Record { return &scheduler.Result{Ticket: new(scheduler.Ticket)} },
	tagPause:    func() scheduler.Record { return new(scheduler.Pause) },
	tagResume:   func() scheduler.Record { return new(scheduler.Resume) },
	tagLimit:    func() scheduler.Record { return new(scheduler.Limit) },
	tagPosition: func() scheduler.Record { return new(scheduler.Position) },
	tagCursor:   func() scheduler.Record { return new(scheduler.Cursor) },
	tagGap:      func() scheduler.Record { return new(scheduler.Gap) },
	tagThrottle: func() scheduler.Record { return new(scheduler.Throttle) },
}

// WriteRecord appends a record.
func (c *Coder) WriteRecord(r scheduler.Record) { c.record(r) }

// ReadRecords reads records to the end of the input.
func (c *Coder) ReadRecords() ([]scheduler.Record, error) {
	var records []scheduler.Record
	for len(c.buf) > 0 {
		create := newRecord[uint64(c.buf[0])]
		if create == nil {
			return nil, ErrMalformed
		}
		r := create()
		c.record(r)
		records = append(records, r)
	}
	return records, c.err
}

func (c *Coder) tag(tag uint64) { c.Uint(&tag) }

func (c *Coder) record(record scheduler.Record) {
	switch r := record.(type) {
	case *scheduler.Progress:
		c.tag(tagProgress)
		c.progress(r)
	case *scheduler.Result:
		c.tag(tagResult)
		c.ticket(r.Ticket)
		c.verdict(&r.Verdict)
		c.String((*string)(&r.Outcome))
		Int(c, &r.Attempts)
		c.Time(&r.Time)
	case *scheduler.Pause:
		c.tag(tagPause)
		c.String(&r.Group)
		c.Uint(&r.FailedSeq)
		c.String(&r.FailedID)
		c.String(&r.Reason)
	case *scheduler.Resume:
		c.tag(tagResume)
		c.String(&r.Group)
		c.Uint(&r.First)
	case *scheduler.Limit:
		c.tag(tagLimit)
		Int(c, &r.Slots)
	case *scheduler.Position:
		c.tag(tagPosition)
		c.Uint(&r.Read)
		c.Uint(&r.Mark.Seq)
		c.Time(&r.Mark.Stored)
		c.Uint(&r.Fence)
	case *scheduler.Cursor:
		c.tag(tagCursor)
		c.String(&r.Group)
		c.Uint(&r.Next)
		c.Uint(&r.Last)
		c.Uint(&r.First)
		Int(c, &r.Count)
		c.Time(&r.Since)
	case *scheduler.Gap:
		c.tag(tagGap)
		c.String(&r.Group)
		c.Uint(&r.From)
		c.Uint(&r.To)
	case *scheduler.Throttle:
		c.tag(tagThrottle)
		c.String(&r.Group)
		c.Time(&r.Due)
	}
}

func (c *Coder) progress(p *scheduler.Progress) {
	c.ticket(p.Ticket)
	Int(c, &p.Attempt)
	c.Bool(&p.Last)
	c.Uint(&p.Fence)
	c.String(&p.Worker)
	c.Time(&p.Began)
	c.String((*string)(&p.Abort))
	c.Time(&p.RetryAt)
	c.String(&p.LastError)
}

func (c *Coder) ticket(t *scheduler.Ticket) {
	c.Uint(&t.Seq)
	c.String(&t.Group)
	c.String(&t.ID)
	c.String(&t.Type)
	c.String(&t.ReplyTo)
	c.String(&t.CorrelationID)
	c.String(&t.TraceParent)
	c.Time(&t.Stored)
	c.Time(&t.Deadline)
}

func (c *Coder) verdict(v *scheduler.Verdict) {
	c.String(&v.Code)
	c.String(&v.Message)
	c.String(&v.ContentType)
	c.Bytes(&v.Output)
}

var buffers = sync.Pool{New: func() any { return new(Coder) }}

// Pack writes items into as few messages of at most limit bytes as it can. Each begins with what
// open writes, and there is always one. An item that is too large gets a message to itself. A
// message is valid only until the next is yielded.
func Pack[T any](items []T, limit int, open func(*Coder), write func(*Coder, T)) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		c := buffers.Get().(*Coder)
		defer buffers.Put(c)
		c.buf = c.buf[:0]
		open(c)
		empty := len(c.buf)
		for _, item := range items {
			before := len(c.buf)
			if write(c, item); len(c.buf) > limit && before > empty {
				if !yield(c.buf[:before]) {
					return
				}
				c.buf = c.buf[:0]
				open(c)
				empty = len(c.buf)
				write(c, item)
			}
		}
		yield(c.buf)
	}
}

// BatchInbox ends the inbox of a Go client, which takes results packed as records.
const BatchInbox = ".jetlane1"

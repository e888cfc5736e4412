package streams

import (
	"strconv"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// draftBytes holds nearly any event that is not sent from its own buffer.
const draftBytes = 20 << 10

// A Drafter fills in the message of a batch that is about to be sent. All of them use one
// [Draft], which so stays in the processor's cache.
type Drafter func(i int, d *Draft)

// A Draft is a message whose Data is empty, with room to append to.
type Draft struct {
	nats.Msg
	values []string
	room   []byte
}

// NewDraft returns a blank draft.
func NewDraft() *Draft {
	return &Draft{Msg: nats.Msg{Header: nats.Header{}}, room: make([]byte, 0, draftBytes)}
}

func (d *Draft) blank() {
	clear(d.Header)
	d.Reply, d.Data, d.values = "", d.room, d.values[:0]
}

// Set sets a header.
func (d *Draft) Set(key, value string) {
	d.values = append(d.values, value)
	end := len(d.values)
	d.Header[key] = d.values[end-1 : end : end]
}

// After makes the message conditional on the stream's last sequence.
func (d *Draft) After(last uint64) {
	d.Set(jetstream.ExpectedLastSeqHeader, strconv.FormatUint(last, 10))
}

package streams

import (
	"bytes"
	"fmt"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Ack is the server's answer to a publish.
type Ack struct {
	Seq       uint64              `json:"seq"`
	Duplicate bool                `json:"duplicate"`
	Count     int                 `json:"count"` // of an atomic batch
	Refusal   *jetstream.APIError `json:"error"`
	// Err is the refusal, [nats.ErrNoResponders], [nats.ErrMaxPayload], or something after which
	// the message may or may not be stored.
	Err error `json:"-"`

	due bool
}

var errStrangeAck = fmt.Errorf("%w: something else answers on the subject", jetstream.ErrInvalidJSAck)

func parseAck(m *nats.Msg, ack *Ack) {
	*ack = Ack{Seq: plainAck(m.Data)}
	switch {
	case ack.Seq != 0:
	case IsNoResponder(m):
		ack.Err = nats.ErrNoResponders
	case json.Unmarshal(m.Data, ack) != nil || ack.Seq == 0 && ack.Refusal == nil:
		ack.Err = errStrangeAck
	case ack.Refusal != nil:
		ack.Err = ack.Refusal
	}
}

// plainAck returns the sequence of an ack that says nothing else, or 0. Nearly all are such, and
// decoding one as JSON takes several times as long.
func plainAck(text []byte) uint64 {
	rest, isAck := bytes.CutPrefix(text, []byte(`{"stream":"`))
	_, rest, _ = bytes.Cut(rest, []byte(`"`))
	rest, hasSeq := bytes.CutPrefix(rest, []byte(`,"seq":`))
	digits, closed := bytes.CutSuffix(rest, []byte("}"))
	if seq, err := strconv.ParseUint(string(digits), 10, 64); isAck && hasSeq && closed && err == nil {
		return seq
	}
	return 0
}

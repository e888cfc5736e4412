package streams

import (
	"context"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/jetlane/jetlane/processor/internal/wake"
)

// A listener takes the server's answers for one goroutine.
type listener struct {
	inbox    string // a prefix, which one token follows
	sub      *nats.Subscription
	msgs     chan *nats.Msg
	patience time.Duration
	alarm    *wake.Alarm
}

func (s *Store) listen(backlog int, patience time.Duration) (*listener, error) {
	l := &listener{inbox: s.Conn.NewInbox() + ".", msgs: make(chan *nats.Msg, backlog), patience: patience}
	var err error
	if l.sub, err = s.Conn.ChanSubscribe(l.inbox+"*", l.msgs); err != nil {
		return nil, err
	}
	l.alarm = wake.NewAlarm()
	return l, nil
}

func (l *listener) close() {
	_ = l.sub.Unsubscribe()
	l.alarm.Stop()
}

// next returns nil if the context ends, or nothing comes for as long as its patience.
func (l *listener) next(ctx context.Context) *nats.Msg {
	if len(l.msgs) > 0 {
		return <-l.msgs // far cheaper than the select
	}
	began := time.Now()
	for now := began; now.Sub(began) < l.patience; now = time.Now() {
		l.alarm.RingWithin(l.patience-now.Sub(began), now)
		select {
		case m := <-l.msgs:
			return m
		case <-l.alarm.Signal:
		case <-ctx.Done():
			return nil
		}
	}
	return nil
}

package streams

import (
	"context"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/jetlane/jetlane/processor/internal/wake"
)

// A listener takes the server's answers for one goroutine. Its alarm is set anew only when it has
// rung, since a timer for each wait would cost a fifth of a round trip to an embedded server.
type listener struct {
	inbox    string // a prefix, which one token follows
	sub      *nats.Subscription
	msgs     chan *nats.Msg
	patience time.Duration
	alarm    *time.Timer
	rang     wake.Signal
}

func (s *Store) listen(backlog int, patience time.Duration) (*listener, error) {
	l := &listener{inbox: s.Conn.NewInbox() + ".", msgs: make(chan *nats.Msg, backlog), patience: patience, rang: wake.NewSignal()}
	var err error
	if l.sub, err = s.Conn.ChanSubscribe(l.inbox+"*", l.msgs); err != nil {
		return nil, err
	}
	l.alarm = time.AfterFunc(patience, l.rang.Raise)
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
	for began := time.Now(); ; {
		select {
		case m := <-l.msgs:
			return m
		case <-l.rang:
			left := l.patience - time.Since(began)
			if left <= 0 {
				l.alarm.Reset(l.patience)
				return nil
			}
			l.alarm.Reset(left)
		case <-ctx.Done():
			return nil
		}
	}
}

package streams

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/jetlane/jetlane/processor/internal/events"
	"github.com/jetlane/jetlane/processor/internal/wire"
)

// Limits size a queue's streams. A zero field keeps what the queue has, or takes the default.
type Limits struct {
	MaxBytes        int64
	Replicas        int
	ResultAge       time.Duration
	MaxResults      int64
	DuplicateWindow time.Duration
	Memory          bool
	ReplyPrefixes   []string // only published, so that a client can learn why it is not answered
}

// Defaults and bounds of [Limits].
const (
	DefaultDuplicateWindow = 2 * time.Minute
	MinBytes               = 4 << 20

	defaultBytes      = 4 << 30
	defaultResultAge  = 24 * time.Hour
	defaultMaxResults = 1_000_000
	clusterReplicas   = 3
)

// Keys of a stream's metadata.
const (
	formatKey = "jetlane.format"
	budgetKey = "jetlane.max_bytes"
	replyKey  = "jetlane.reply_prefixes"
)

// ErrUnusable marks a server or a store that no retry will make fit.
var ErrUnusable = errors.New("cannot use the queue")

// How long a cluster gets to form, or to elect a leader.
const creationPatience = 30 * time.Second

// Create makes the streams that are missing, and applies the limits that are set. Processes may
// call it together. It changes nothing in a store that it cannot use.
func (s *Store) Create(ctx context.Context, limits Limits) error {
	for deadline := time.Now().Add(creationPatience); ; {
		err := s.create(ctx, limits)
		if err == nil || !isPassing(err) || time.Now().After(deadline) || Sleep(ctx, 2*RetryPause) != nil {
			return explain(err)
		}
	}
}

func explain(err error) error {
	switch {
	case errors.Is(err, nats.ErrNoResponders) || hasCode(err, jetstream.JSErrCodeJetStreamNotEnabled, jetstream.JSErrCodeJetStreamNotEnabledForAccount):
		return fmt.Errorf("JetStream is not enabled on the server or for this account: %w", err)
	case isOutOfSpace(err):
		return fmt.Errorf("the server has no room for the queue's streams; lower the queue's max bytes: %w", err)
	case hasCode(err, codeNoPeers):
		return fmt.Errorf("the cluster has too few servers for the queue's replicas: %w", err)
	case hasCode(err, codeSubjectOverlap):
		return fmt.Errorf("another stream captures the queue's subjects; choose another queue name: %w", err)
	}
	return err
}

func (s *Store) checkServer() error {
	version := s.Conn.ConnectedServerVersion()
	if version == "" {
		return cmp.Or(s.Connected(), nats.ErrDisconnected)
	}
	if !s.serverIsAtLeast(2, 12) {
		return fmt.Errorf("%w: the NATS server is version %s, and Jetlane needs 2.12 or newer", ErrUnusable, version)
	}
	if s.MaxPayload() < events.MinPayload {
		return fmt.Errorf("%w: the server's max_payload is %d, and Jetlane needs at least %d", ErrUnusable, s.MaxPayload(), events.MinPayload)
	}
	return nil
}

func (s *Store) create(ctx context.Context, limits Limits) error {
	if err := s.checkServer(); err != nil {
		return err
	}
	existing := map[string]*jetstream.StreamConfig{}
	for _, stream := range []Stream{s.Tasks, s.Journal, s.Results} {
		cfg, err := stream.ownConfig(ctx)
		if err != nil {
			return err
		}
		existing[stream.Name] = cfg
	}
	if existing[s.Tasks.Name] == nil {
		cfg, err := s.reserve(ctx, limits, cmp.Or(existing[s.Journal.Name], existing[s.Results.Name]))
		if err != nil {
			return err
		}
		existing[s.Tasks.Name] = cfg
	}
	limits = limits.or(existing[s.Tasks.Name], existing[s.Results.Name])
	for _, want := range s.configs(limits) {
		if err := s.apply(ctx, want, existing[want.Name]); err != nil {
			return err
		}
		if want.Name == s.Journal.Name {
			s.journalBytes.Store(want.MaxBytes)
		}
	}
	return nil
}

// ownConfig returns nil for a missing stream, and refuses one that this release did not make.
func (s Stream) ownConfig(ctx context.Context) (*jetstream.StreamConfig, error) {
	info, err := s.Info(ctx)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	switch format := info.Config.Metadata[formatKey]; format {
	case strconv.Itoa(wire.Version):
		return &info.Config, nil
	case "":
		return nil, fmt.Errorf("%w: stream %s exists and is not Jetlane's; choose another queue name", ErrUnusable, s.Name)
	default:
		return nil, NewerFormat(s.Name, format)
	}
}

// NewerFormat is the error for a stream that a later release wrote.
func NewerFormat(stream, format string) error {
	return fmt.Errorf("%w: stream %s has the newer storage format %s, and this release reads format %d; upgrade Jetlane",
		ErrUnusable, stream, format, wire.Version)
}

// reserve creates the task stream. JetStream tells a client neither the size of its store nor
// whether it is a cluster, so a new queue asks for its whole budget and three replicas, and then for less.
func (s *Store) reserve(ctx context.Context, asked Limits, sibling *jetstream.StreamConfig) (*jetstream.StreamConfig, error) {
	limits := asked.or(sibling, nil)
	for {
		cfg := s.configs(limits)[0]
		if sibling == nil {
			cfg.MaxBytes = limits.MaxBytes
		}
		switch err := s.apply(ctx, cfg, nil); {
		case err == nil:
			return &cfg, nil
		case hasCode(err, codeNotClustered) && asked.Replicas == 0 && limits.Replicas > 1:
			limits.Replicas = 1
		case isOutOfSpace(err) && asked.MaxBytes == 0 && limits.MaxBytes > MinBytes:
			limits.MaxBytes /= 2
		default:
			return nil, err
		}
	}
}

// or fills the limits that are not set from streams that exist, and then from the defaults.
func (l Limits) or(tasks, results *jetstream.StreamConfig) Limits {
	if tasks != nil {
		budget, _ := strconv.ParseInt(tasks.Metadata[budgetKey], 10, 64)
		l.MaxBytes, l.Replicas = cmp.Or(l.MaxBytes, budget), cmp.Or(l.Replicas, tasks.Replicas)
		l.DuplicateWindow, l.Memory = cmp.Or(l.DuplicateWindow, tasks.Duplicates), tasks.Storage == jetstream.MemoryStorage
	}
	if results != nil {
		l.ResultAge, l.MaxResults = cmp.Or(l.ResultAge, results.MaxAge), cmp.Or(l.MaxResults, results.MaxMsgs)
	}
	l.MaxBytes, l.Replicas = cmp.Or(l.MaxBytes, defaultBytes), cmp.Or(l.Replicas, clusterReplicas)
	l.ResultAge, l.MaxResults = cmp.Or(l.ResultAge, defaultResultAge), cmp.Or(l.MaxResults, defaultMaxResults)
	l.DuplicateWindow = cmp.Or(l.DuplicateWindow, DefaultDuplicateWindow)
	return l
}

// ReplyPrefixes returns those of the process that started last, or none if they cannot be read.
func (s *Store) ReplyPrefixes(ctx context.Context) []string {
	info, err := s.Tasks.Info(ctx)
	if err != nil {
		return nil
	}
	return strings.Fields(info.Config.Metadata[replyKey])
}

// JournalSubject is the one subject of the journal.
func (s *Store) JournalSubject() string { return s.Queue.Internal("journal") }

// InputSubject is where the input of a failed task is kept, in the results stream.
func (s *Store) InputSubject(seq string) string { return s.Queue.Internal("input." + seq) }

// configs returns the task stream's first: it must shrink to its share before the others fit.
func (s *Store) configs(l Limits) []jetstream.StreamConfig {
	base := jetstream.StreamConfig{
		Replicas: l.Replicas,
		Discard:  jetstream.DiscardNew,
		Metadata: map[string]string{
			formatKey: strconv.Itoa(wire.Version), budgetKey: strconv.FormatInt(l.MaxBytes, 10), replyKey: strings.Join(l.ReplyPrefixes, " "),
		},
	}
	if l.Memory {
		base.Storage = jetstream.MemoryStorage
	}
	tasks, journal, results := base, base, base

	tasks.Name, tasks.Subjects = s.Tasks.Name, []string{s.Queue.Submit(""), s.Queue.Submit("") + ".>"}
	tasks.MaxBytes, tasks.Duplicates = l.MaxBytes/2, l.DuplicateWindow
	tasks.AllowAtomicPublish, tasks.AllowDirect = true, true

	journal.Name, journal.Subjects = s.Journal.Name, []string{s.JournalSubject()}
	journal.MaxBytes = l.MaxBytes / 4

	results.Name, results.Subjects = s.Results.Name, []string{s.Queue.Results("*"), s.InputSubject("*")}
	results.MaxBytes, results.MaxAge, results.MaxMsgs = l.MaxBytes/4, l.ResultAge, l.MaxResults
	results.Discard, results.AllowAtomicPublish = jetstream.DiscardOld, true
	results.Duplicates = min(l.ResultAge, l.DuplicateWindow)

	return []jetstream.StreamConfig{tasks, journal, results}
}

// apply creates a stream, or changes its limits and leaves an operator's other settings alone.
func (s *Store) apply(ctx context.Context, want jetstream.StreamConfig, have *jetstream.StreamConfig) (err error) {
	ctx, cancel := context.WithTimeout(ctx, 3*RequestTimeout)
	defer cancel()
	if have == nil {
		_, err = s.js.CreateStream(ctx, want)
	} else if have.MaxBytes != want.MaxBytes || have.Replicas != want.Replicas || have.MaxAge != want.MaxAge ||
		have.Metadata[replyKey] != want.Metadata[replyKey] ||
		want.MaxMsgs > 0 && have.MaxMsgs != want.MaxMsgs || want.Duplicates > 0 && have.Duplicates != want.Duplicates {
		if err := s.checkShrink(ctx, want); err != nil {
			return err
		}
		have.MaxBytes, have.Replicas, have.MaxAge, have.MaxMsgs = want.MaxBytes, want.Replicas, want.MaxAge, want.MaxMsgs
		have.Duplicates = want.Duplicates
		maps.Copy(have.Metadata, want.Metadata)
		_, err = s.js.UpdateStream(ctx, *have)
	}
	if err != nil {
		return fmt.Errorf("setting up stream %s: %w", want.Name, err)
	}
	return nil
}

// checkShrink refuses a limit below what a stream holds: the server would drop the oldest messages.
func (s *Store) checkShrink(ctx context.Context, want jetstream.StreamConfig) error {
	info, err := Stream{want.Name, s}.Info(ctx)
	if err == nil && want.Discard == jetstream.DiscardNew && info.State.Bytes > uint64(want.MaxBytes) {
		return fmt.Errorf("%w: stream %s holds %d bytes, more than the %d that the new limit leaves it", ErrUnusable, want.Name, info.State.Bytes, want.MaxBytes)
	}
	return err
}

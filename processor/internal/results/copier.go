// Package results copies results from the journal to the results stream, and finds them there.
package results

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/jetlane/jetlane/processor/internal/scheduler"
	"github.com/jetlane/jetlane/processor/internal/streams"
	"github.com/jetlane/jetlane/processor/internal/wake"
)

const (
	// After a write that was not full, results gather for this many times as long as it took, so
	// that the copy's syncs hold up few of the journal's.
	lingerFactor   = 50
	maxLinger      = 100 * time.Millisecond
	resultOverhead = 320
)

// Copier writes each result once, in order. Every write is conditional on the one before, which
// also stops the copier of a deposed dispatcher from repeating its successor's work.
type Copier struct {
	store *streams.Store
	log   *slog.Logger
	added wake.Signal
	hurry wake.Signal
	moved wake.Signal

	mu       sync.Mutex
	queue    []*scheduler.Result
	bytes    int
	copied   uint64
	progress wake.Cond // of copied
}

// NewCopier returns a copier whose next result follows the given number of copied ones.
func NewCopier(store *streams.Store, copied uint64, log *slog.Logger) *Copier {
	return &Copier{
		store: store, log: log, copied: copied,
		added: wake.NewSignal(), hurry: wake.NewSignal(), moved: wake.NewSignal(),
	}
}

// Add queues results that the journal holds, and returns their weight.
func (c *Copier) Add(results []*scheduler.Result) (bytes int) {
	if len(results) == 0 {
		return 0
	}
	for _, r := range results {
		bytes += Weight(r)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.queue, c.bytes = append(c.queue, results...), c.bytes+bytes
	c.added.Raise()
	if c.isFull() {
		c.hurry.Raise()
	}
	return bytes
}

func (c *Copier) isFull() bool {
	return len(c.queue) >= streams.MaxBatch || c.bytes >= min(streams.MaxBatchBytes, c.store.JournalBytes()/16)
}

// Weight estimates the size of a result, in memory and in a stream.
func Weight(r *scheduler.Result) int { return resultOverhead + len(r.Output) + len(r.Message) }

// State returns how many results have ever been copied, and the size of those that wait.
func (c *Copier) State() (copied uint64, waitingBytes int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.copied, c.bytes
}

// Moved tells one receiver that [Copier.State] has changed.
func (c *Copier) Moved() <-chan struct{} { return c.moved }

// Flush waits until all results added so far are in the results stream.
func (c *Copier) Flush(ctx context.Context) error {
	c.mu.Lock()
	goal := c.copied + uint64(len(c.queue))
	c.mu.Unlock()
	return c.progress.Await(ctx, &c.mu, func() bool {
		if c.copied < goal {
			c.hurry.Raise()
		}
		return c.copied >= goal
	})
}

// Run copies until the context ends.
func (c *Copier) Run(ctx context.Context) error {
	publisher, err := c.store.NewPublisher(streams.RequestTimeout)
	if err != nil {
		return err
	}
	defer publisher.Close()
	w := writer{store: c.store, publisher: publisher, log: c.log}
	complaint := rate.Sometimes{Interval: time.Minute}
	for failures := 0; ctx.Err() == nil; {
		batch, before := c.peek()
		if len(batch) == 0 {
			select {
			case <-c.added:
			case <-ctx.Done():
			}
			continue
		}
		began := time.Now()
		copied, err := w.write(ctx, batch, before)
		if streams.IsMissing(err) {
			return err
		}
		if err != nil {
			if failures++; failures > 5 {
				complaint.Do(func() { c.log.Warn("cannot store results; they are safe in the journal", "error", err) })
			}
			_ = streams.Sleep(ctx, streams.RetryPause)
			continue
		}
		failures = 0
		if full := c.drop(int(min(copied-before, uint64(len(batch))))); !full {
			select {
			case <-time.After(min(lingerFactor*time.Since(began), maxLinger)):
			case <-c.hurry:
			case <-ctx.Done():
			}
		}
	}
	return nil
}

func (c *Copier) peek() (batch []*scheduler.Result, before uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.queue[:min(len(c.queue), streams.MaxBatch)], c.copied
}

func (c *Copier) drop(count int) (full bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range c.queue[:count] {
		c.bytes -= Weight(r)
	}
	clear(c.queue[:count])
	c.queue = c.queue[count:]
	c.copied += uint64(count)
	c.moved.Raise()
	c.progress.Broadcast()
	return c.isFull()
}

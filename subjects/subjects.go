// Package subjects names the NATS subjects and streams of a queue, and spells
// groups and ids so that a subject can carry them.
package subjects

import (
	"fmt"
	"strings"
)

// Default is the queue that is used when none is named.
const Default Queue = "tasks"

const maxQueueBytes = 64

// Queue is a queue's name, which prefixes its subjects and names its streams.
type Queue string

// ParseQueue checks a queue's name: up to 64 ASCII letters, digits, '-' and '_'.
// The empty name means [Default].
func ParseQueue(name string) (Queue, error) {
	if name == "" {
		return Default, nil
	}
	unfit := func(r rune) bool { return r > '~' || !isWordByte(byte(r)) }
	if len(name) > maxQueueBytes || strings.ContainsFunc(name, unfit) {
		return "", fmt.Errorf("queue name %q must be at most %d letters, digits, '-' or '_'", name, maxQueueBytes)
	}
	return Queue(name), nil
}

// TaskStream is the stream that holds the queue's tasks.
func (q Queue) TaskStream() string { return string(q) }

// JournalStream is the stream that holds the dispatcher's decisions.
func (q Queue) JournalStream() string { return string(q) + "_journal" }

// ResultStream is the stream that holds results, and the input of failed tasks.
func (q Queue) ResultStream() string { return string(q) + "_results" }

// Submit is where a task of the group is published. The empty group has no order.
func (q Queue) Submit(group string) string {
	return string(q) + ".submit" + dot(group) + EscapeGroup(group)
}

// Call is where a request stores a task of the group and is answered with its result.
func (q Queue) Call(group string) string {
	return string(q) + ".call" + dot(group) + EscapeGroup(group)
}

// Result is where the result of a task is published. The outcome may be "*".
func (q Queue) Result(outcome, id, group string) string {
	return string(q) + ".result." + outcome + "." + EscapeID(id) + dot(group) + EscapeGroup(group)
}

// Results matches every result with the outcome, which may be "*".
func (q Queue) Results(outcome string) string { return string(q) + ".result." + outcome + ".>" }

// API is where the queue's service answers the verb.
func (q Queue) API(verb string) string { return string(q) + ".api." + verb }

// Internal is a subject that only the queue's own processes use.
func (q Queue) Internal(name string) string { return string(q) + ".internal." + name }

// Group returns the group that a subject made by [Queue.Submit] or [Queue.Call] names.
func (q Queue) Group(subject string) (string, error) {
	_, spelled, grouped := strings.Cut(strings.TrimPrefix(subject[min(len(q), len(subject)):], "."), ".")
	if !grouped {
		return "", nil
	}
	return ParseGroup(spelled)
}

// dot is what stands before a group in a subject.
func dot(group string) string {
	if group == "" {
		return ""
	}
	return "."
}

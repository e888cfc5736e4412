package events

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/jetlane/jetlane/processor/internal/scheduler"
	"github.com/jetlane/jetlane/subjects"
)

const (
	resultTypePrefix = PlainType + "."
	maxMessageBytes  = 4 << 10
	// Envelope is the room that a message must keep for all that travels with an output or a task.
	Envelope = 24 << 10
	// MinPayload is the least max_payload that a queue can work with.
	MinPayload = 64 << 10
)

// Problem is the data of a result that has no output, and the body of an error from the API.
type Problem struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

// AppendResult appends a result as a structured event on one line.
func AppendResult(b []byte, source string, r *scheduler.Result) []byte {
	seq := strconv.FormatUint(r.Seq, 10)
	attributes := [...]Attribute{
		{Name: "time", Value: r.Time.UTC().Format(time.RFC3339Nano)},
		{Name: "causationid", Value: r.ID},
		{Name: PartitionKey, Value: r.Group},
		{Name: "tasksequence", Value: seq},
		{Name: "tasktype", Value: r.Type},
		{Name: "attempts", Value: strconv.Itoa(r.Attempts), Literal: true},
		{Name: CorrelationID, Value: r.CorrelationID},
		{Name: TraceParent, Value: r.TraceParent},
	}
	e := Event{
		// The time tells apart the results of a stream that was made anew.
		ID:     seq + "-" + strconv.FormatInt(r.Time.UnixMicro(), 36),
		Source: source, Type: resultTypePrefix + string(r.Outcome),
		ContentType: r.ContentType, Data: r.Output,
	}
	if r.Outcome != scheduler.Succeeded {
		e.ContentType = JSON
		e.Data, _ = json.Marshal(Problem{Code: r.Code, Message: r.Message}, allowInvalidUTF8) // two strings cannot fail
	}
	return e.appendJSON(b, slices.DeleteFunc(attributes[:], func(a Attribute) bool { return a.Value == "" }))
}

// ReadResult is the inverse of [AppendResult].
func ReadResult(text []byte) (r *scheduler.Result, queue subjects.Queue, err error) {
	e, err := Read(map[string][]string{"Content-Type": {Structured}}, text)
	if err != nil {
		return nil, "", fmt.Errorf("reading a result: %w", err)
	}
	r = &scheduler.Result{Outcome: scheduler.Outcome(strings.TrimPrefix(e.Type, resultTypePrefix)), Time: e.Time("time")}
	r.Ticket = &scheduler.Ticket{
		Group: e.Get(PartitionKey), ID: e.Get("causationid"), Type: e.Get("tasktype"),
		CorrelationID: e.Get(CorrelationID), TraceParent: e.Get(TraceParent),
	}
	queue = subjects.Queue(strings.TrimPrefix(e.Source, sourcePrefix))
	r.Attempts, _ = strconv.Atoi(e.Get("attempts"))
	if r.Seq, err = strconv.ParseUint(e.Get("tasksequence"), 10, 64); err != nil || !slices.Contains(scheduler.Outcomes, r.Outcome) {
		return nil, "", fmt.Errorf("an event of type %s is not a result", quote(e.Type))
	}
	if r.Outcome == scheduler.Succeeded {
		r.ContentType, r.Output = e.ContentType, e.Data
		return r, queue, nil
	}
	var p Problem
	if err := json.Unmarshal(e.Data, &p); err != nil {
		return nil, "", fmt.Errorf("reading a result: %w", err)
	}
	r.Code, r.Message = p.Code, p.Message
	return r, queue, nil
}

// MaxOutput is the size up to which any output fits in a message of the given size.
func MaxOutput(maxPayload int) int { return (maxPayload - Envelope) / 4 * 3 }

// Output gives a handler's output the form in which it is stored, or says why it cannot be.
// It asks for the limit only of a large output, since that takes the connection's lock.
func Output(contentType string, data []byte, limit func() int) scheduler.Verdict {
	if checkMediaType(contentType) != nil {
		contentType = ""
	}
	switch {
	case len(data) == 0:
		return scheduler.Verdict{}
	case contentType == JSON && bytes.IndexByte(data, '\n') < 0:
	case IsJSON(contentType) && isValidJSON(data):
		compact := jsontext.Value(data).Clone()
		_ = compact.Compact() // it is valid
		data = compact
		if contentType == "" {
			contentType = JSON
		}
	case contentType == "" && utf8.Valid(data):
		contentType = Text
	case contentType == "":
		contentType = Bytes
	}
	if len(data) <= MaxOutput(MinPayload) {
		return scheduler.Verdict{ContentType: contentType, Output: data}
	}
	maxPayload := limit()
	room := maxPayload - Envelope
	if len(data) > room || len(data) > MaxOutput(maxPayload) && len(appendData(nil, contentType, data)) > room+textSlack {
		return scheduler.Verdict{
			Code:    scheduler.CodeResultTooLarge,
			Message: fmt.Sprintf("the output of %d bytes does not fit in a message of %d, which the server's max_payload or a small queue allows", len(data), maxPayload),
		}
	}
	return scheduler.Verdict{ContentType: contentType, Output: data}
}

// Clip bounds the message of a result.
func Clip(message string) string { return scheduler.Clip(message, maxMessageBytes) }

package events

import (
	"bytes"
	"slices"
	"strings"
)

// A Stencil reads a run of messages as [Read] does. The events of one producer tend to differ only
// in their id and data, so it keeps the rest of the last one, and does not parse that again.
// Its zero value is ready. The events that it returns may share their attributes.
type Stencil struct {
	event   Event
	between []byte // the text from the end of the id to the data
}

// opening is how [Event.AppendJSON] and sdk-go begin an event.
var opening = []byte(`{"specversion":"1.0","id":"`)

func cutID(text []byte) (id, rest []byte, ok bool) {
	text, opens := bytes.CutPrefix(text, opening)
	id, rest, ok = bytes.Cut(text, []byte(`"`))
	return id, rest, opens && ok && bytes.IndexByte(id, '\\') < 0
}

// learn keeps a valid event, if its text begins with its id and ends with its data as JSON.
func (s *Stencil) learn(text []byte, e Event) {
	id, rest, ok := cutID(text)
	if !ok || string(id) != e.ID || len(e.Data) == 0 || !IsJSON(e.ContentType) {
		return
	}
	// Equal bytes would not do: the data may have been decoded from another member.
	if start := len(rest) - len(e.Data) - len("}"); start > 0 && &rest[start] == &e.Data[0] {
		s.event, s.between = e, rest[:start]
	}
}

// fill reports false unless the text is the last event's, with a valid id and data of its own.
func (s *Stencil) fill(text []byte) (e Event, ok bool) {
	id, rest, opens := cutID(text)
	rest, same := bytes.CutPrefix(rest, s.between)
	data, closes := bytes.CutSuffix(rest, []byte("}"))
	// Longer data could nest too deeply once it is inside an event.
	if s.between == nil || !opens || !same || !closes || len(data) > maxStructuredData {
		return e, false
	}
	e = s.event
	e.ID, e.Data = string(id), slices.Clip(data)
	return e, strings.TrimSpace(e.ID) != "" && checkCarried("id", e.ID) == nil && isInline(JSON, data)
}

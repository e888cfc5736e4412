// Package events reads and writes tasks and results as CloudEvents.
//
// It has its own reader because sdk-go's refuses, alters or panics on events that real
// producers send, and because most tasks never need more than a few of their attributes.
package events

import (
	"errors"
	"fmt"
	"mime"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// PlainType is the type of a task that was not given one.
const PlainType = "jetlane.task"

// Attributes that Jetlane acts on.
const (
	PartitionKey  = "partitionkey"
	ReplyTo       = "replyto"
	ExpiryTime    = "expirytime"
	NotBefore     = "notbefore"
	CorrelationID = "correlationid"
	TraceParent   = "traceparent"
	TraceState    = "tracestate"
)

// Media types.
const (
	Structured = "application/cloudevents+json"
	JSON       = "application/json"
	Text       = "text/plain"
	Bytes      = "application/octet-stream"
)

const (
	maxAttributes = 128
	// maxCarriedBytes bounds the attributes that are copied into the journal and the result.
	maxCarriedBytes = 1024
)

// Event is a CloudEvent 1.0 or, with no source, a plain task.
type Event struct {
	ID          string
	Source      string
	Type        string
	ContentType string
	Attributes  []Attribute // all the others
	Data        []byte
}

// Attribute is an optional attribute or an extension.
type Attribute struct {
	Name    string
	Value   string
	Literal bool // a JSON number or boolean, exactly as written
}

// Get returns an attribute's value, or "" if it is not set.
func (e *Event) Get(name string) string {
	if i := e.index(name); i >= 0 {
		return e.Attributes[i].Value
	}
	return ""
}

// Set sets an attribute to a string, or removes it if that is empty.
func (e *Event) Set(name, value string) {
	if i := e.index(name); i >= 0 {
		e.Attributes = slices.Delete(e.Attributes, i, i+1)
	}
	if value != "" {
		e.Attributes = append(e.Attributes, Attribute{Name: name, Value: value})
	}
}

func (e *Event) index(name string) int {
	for i := range e.Attributes {
		if e.Attributes[i].Name == name {
			return i
		}
	}
	return -1
}

// Time returns a timestamp attribute of a checked event, or zero if it is not set.
func (e *Event) Time(name string) time.Time {
	value := e.Get(name)
	if value == "" {
		return time.Time{}
	}
	t, _ := parseTime(value)
	if t.Unix() <= 0 {
		return time.Unix(1, 0) // long past, and not to be mistaken for unset
	}
	return t
}

// Size estimates the memory that the event holds, and bounds its size on the wire.
func (e *Event) Size() int {
	size := 128 + len(e.ID) + len(e.Source) + len(e.Type) + len(e.ContentType) + len(e.Data)
	for _, a := range e.Attributes {
		size += 40 + len(a.Name) + len(a.Value)
	}
	return size
}

// Check reports the first attribute whose value Jetlane cannot take.
func (e *Event) Check() error {
	if len(e.Attributes) > maxAttributes {
		return errTooManyAttributes
	}
	if err := errors.Join(checkCarried("id", e.ID), checkCarried("type", e.Type), checkMediaType(e.ContentType)); err != nil {
		return err
	}
	for _, a := range e.Attributes {
		if err := a.check(); err != nil {
			return err
		}
	}
	return nil
}

var errTooManyAttributes = fmt.Errorf("the event has more than %d attributes", maxAttributes)

func (a Attribute) check() error {
	switch a.Name {
	case "time", ExpiryTime, NotBefore:
		if _, err := parseTime(a.Value); err != nil {
			return fmt.Errorf("attribute %q must be an RFC 3339 time such as 2030-01-02T15:04:05Z, not %s", a.Name, quote(a.Value))
		}
	case ReplyTo, CorrelationID, TraceParent:
		return checkCarried(a.Name, a.Value)
	case "dataschema":
		if _, err := url.Parse(a.Value); err != nil {
			return fmt.Errorf("attribute %q must be a URI, not %s", a.Name, quote(a.Value))
		}
	case "", "data", "data_base64":
		return fmt.Errorf("%q cannot be the name of an attribute", a.Name)
	}
	if !isName(a.Name) {
		return fmt.Errorf("attribute %s must be named with letters and digits only", quote(a.Name))
	}
	if !utf8.ValidString(a.Value) {
		return fmt.Errorf("attribute %s is not UTF-8", quote(a.Name))
	}
	return nil
}

// isName allows '_' and '-', which the spec does not: producers send them, and they do no harm.
func isName(name string) bool {
	return !strings.ContainsFunc(name, func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '_' && r != '-' })
}

// IsEventHeader reports whether a header can be part of a valid event.
func IsEventHeader(key string) bool {
	key = strings.ToLower(key)
	return key == "content-type" || strings.HasPrefix(key, "ce-") && isName(key)
}

func checkCarried(name, value string) error {
	if len(value) > maxCarriedBytes {
		return fmt.Errorf("attribute %q is %d bytes long; the limit is %d", name, len(value), maxCarriedBytes)
	}
	if !utf8.ValidString(value) || strings.ContainsFunc(value, unicode.IsControl) {
		return fmt.Errorf("attribute %q must be UTF-8 with no control characters", name)
	}
	return nil
}

func checkMediaType(contentType string) error {
	if contentType == "" || contentType == JSON {
		return nil
	}
	if media, _, err := mime.ParseMediaType(contentType); err != nil || !strings.Contains(media, "/") {
		return fmt.Errorf(`attribute "datacontenttype" must be a media type such as text/plain, not %s`, quote(contentType))
	}
	return checkCarried("datacontenttype", contentType)
}

// parseTime takes the lower-case 't' and 'z' that RFC 3339 allows and package time does not.
func parseTime(value string) (time.Time, error) {
	return time.Parse(time.RFC3339Nano, strings.ToUpper(value))
}

// IsJSON reports whether data of the content type is JSON, as it is when there is none.
func IsJSON(contentType string) bool {
	if contentType == JSON {
		return true
	}
	media := mediaType(contentType)
	return media == "" || strings.HasSuffix(media, "/json") || strings.HasSuffix(media, "+json")
}

func mediaType(contentType string) string {
	media, _, _ := strings.Cut(contentType, ";")
	return strings.ToLower(strings.TrimSpace(media))
}

// quote keeps a user's text short and inert in a message.
func quote(text string) string { return fmt.Sprintf("%.60q", text) }

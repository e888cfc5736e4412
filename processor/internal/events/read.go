package events

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// Read decodes a message as a structured event, a binary event or a plain task. With an error
// it returns what it could read, so that the rejection can still be addressed.
func Read(header map[string][]string, body []byte) (Event, error) {
	return new(Stencil).Read(header, body)
}

// Read is [Read], and quicker for an event like the one before.
func (s *Stencil) Read(header map[string][]string, body []byte) (Event, error) {
	var binary reader
	contentType := binary.readHeaders(header)
	media := mediaType(contentType)
	declared := strings.HasPrefix(media, "application/cloudevents")
	if declared && media != Structured {
		return binary.Event, fmt.Errorf("Content-Type %s is not supported; send one event as %s", quote(contentType), Structured)
	}
	if text := bytes.TrimPrefix(body, byteOrderMark); declared || binary.version == "" && mayBeEvent(text) {
		inbox := binary.Get(ReplyTo)
		if e, ok := s.fill(text); ok && inbox == "" {
			return e, nil
		}
		var structured reader
		if structured.readJSON(text); declared || structured.claimed {
			if structured.Get(ReplyTo) == "" {
				structured.Set(ReplyTo, inbox)
			}
			e, err := structured.finish(true)
			if err == nil && inbox == "" {
				s.learn(text, e)
			}
			return e, err
		}
	}
	binary.ContentType, binary.Data = cmp.Or(binary.ContentType, contentType), body
	return binary.finish(binary.claimed)
}

var byteOrderMark = []byte("\ufeff")

func mayBeEvent(body []byte) bool {
	return bytes.HasPrefix(bytes.TrimLeft(body, " \t\r\n"), []byte("{")) && bytes.Contains(body, []byte(`"specversion"`))
}

// reader gathers an event. It reads on past the first flaw, to find the id and the inbox.
type reader struct {
	Event
	version string
	claimed bool // it has a specversion, of whatever kind
	err     error
}

func (r *reader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

func (r *reader) readHeaders(header map[string][]string) (contentType string) {
	for key, values := range header {
		switch {
		case len(values) == 0:
		case strings.EqualFold(key, "Content-Type"):
			contentType = values[0]
		case len(key) > 3 && strings.EqualFold(key[:3], "ce-"):
			for _, value := range values {
				r.add(Attribute{Name: strings.ToLower(key[3:]), Value: unescape(value)})
			}
		}
	}
	slices.SortFunc(r.Attributes, func(a, b Attribute) int { return strings.Compare(a.Name, b.Name) })
	return contentType
}

// unescape undoes percent-encoding, and leaves alone what a sender that does none wrote.
func unescape(value string) string {
	if text, err := url.PathUnescape(value); err == nil && utf8.ValidString(text) {
		return text
	}
	return value
}

func (r *reader) add(a Attribute) {
	var field *string
	switch a.Name {
	case "specversion":
		field, r.claimed = &r.version, true
	case "id":
		field = &r.ID
	case "source":
		field = &r.Source
	case "type":
		field = &r.Type
	case "datacontenttype":
		field = &r.ContentType
	}
	switch {
	case field != nil && *field != "" || r.index(a.Name) >= 0:
		r.fail(fmt.Errorf("attribute %s is given twice", quote(a.Name)))
	case a.Literal && (field != nil || a.Name == "subject"):
		r.fail(fmt.Errorf("attribute %q must be a string, not %.60s", a.Name, a.Value))
	case field != nil:
		*field = a.Value
	case len(r.Attributes) == maxAttributes:
		r.fail(errTooManyAttributes)
	case a.Name != "subject" || a.Value != "":
		r.Attributes = append(r.Attributes, a)
	}
}

// The judging of data is left to its handler.
var (
	allowDuplicates  = jsontext.AllowDuplicateNames(true)
	allowInvalidUTF8 = jsontext.AllowInvalidUTF8(true)
)

type scanner struct {
	jsontext.Decoder
	input bytes.Buffer
}

var scanners = sync.Pool{New: func() any { return new(scanner) }}

// members calls yield with each member of a JSON object. The values are slices of the text.
func members(text []byte, yield func(name, value jsontext.Value)) error {
	s := scanners.Get().(*scanner)
	defer scanners.Put(s)
	s.input = *bytes.NewBuffer(text)
	s.Reset(&s.input, allowDuplicates, allowInvalidUTF8)
	next := func() (jsontext.Value, error) {
		value, err := s.ReadValue()
		end := int(s.InputOffset())
		return text[end-len(value) : end : end], err
	}
	if open, err := s.ReadToken(); err != nil || open.Kind() != '{' {
		return errors.New("it is not an object")
	}
	for s.PeekKind() != '}' {
		name, err := next()
		if err != nil {
			return err
		}
		value, err := next()
		if err != nil {
			return err
		}
		yield(name, value)
	}
	if _, err := s.ReadToken(); err != nil {
		return err
	}
	if len(bytes.TrimSpace(text[s.InputOffset():])) > 0 {
		return errors.New("there is text after the closing brace")
	}
	return nil
}

func (r *reader) readJSON(text []byte) {
	var data, encoded jsontext.Value
	r.Attributes = make([]Attribute, 0, 2)
	err := members(text, func(quoted, value jsontext.Value) {
		name, kind := r.name(quoted), value.Kind()
		switch {
		case name == "data":
			data = value
		case kind == 'n':
			r.claimed = r.claimed || name == "specversion"
		case name == "data_base64":
			encoded = value
		case kind == '"':
			r.add(Attribute{Name: name, Value: r.unquote(name, value)})
		case kind == '{' || kind == '[':
			r.claimed = r.claimed || name == "specversion"
			r.fail(fmt.Errorf("attribute %s must be a string, number or boolean", quote(name)))
		default:
			r.add(Attribute{Name: name, Value: string(value), Literal: true})
		}
	})
	if err != nil {
		r.err = fmt.Errorf("the event is not valid JSON: %w", err)
		return
	}
	if r.version == "0.3" && strings.EqualFold(r.Get("datacontentencoding"), "base64") {
		data, encoded = nil, data
		r.Set("datacontentencoding", "")
	}
	r.readData(data, encoded)
}

func (r *reader) readData(data, encoded jsontext.Value) {
	switch {
	case encoded == nil && data.Kind() == '"' && !IsJSON(r.ContentType):
		r.Data = []byte(r.unquote("data", data))
	case encoded == nil:
		r.Data = data
	case data != nil && data.Kind() != 'n':
		r.fail(errors.New(`the event has both "data" and "data_base64"`))
	default:
		var err error
		if r.Data, err = base64.StdEncoding.DecodeString(r.unquote("data_base64", encoded)); err != nil {
			r.fail(fmt.Errorf(`"data_base64" is not Base64: %w`, err))
		}
	}
}

// commonNames spares each event an allocation for each of these.
var commonNames = map[string]string{}

func init() {
	for _, name := range []string{"specversion", "id", "source", "type", "datacontenttype", "data", "time", ReplyTo, ExpiryTime} {
		commonNames[`"`+name+`"`] = name
	}
}

func (r *reader) name(quoted jsontext.Value) string {
	if name, ok := commonNames[string(quoted)]; ok {
		return name
	}
	return strings.ToLower(r.unquote("a name", quoted))
}

func (r *reader) unquote(name string, quoted jsontext.Value) string {
	var scratch [128]byte
	text, err := jsontext.AppendUnquote(scratch[:0], quoted)
	if err != nil {
		r.fail(fmt.Errorf("%s must be a string of UTF-8", quote(name)))
	}
	return string(text)
}

func (r *reader) finish(isEvent bool) (Event, error) {
	if r.version == "0.3" && r.Get("schemaurl") != "" {
		r.Set("dataschema", r.Get("schemaurl"))
		r.Set("schemaurl", "")
	}
	if isEvent {
		for _, a := range [...]Attribute{{Name: "specversion", Value: r.version}, {Name: "id", Value: r.ID}, {Name: "source", Value: r.Source}, {Name: "type", Value: r.Type}} {
			if strings.TrimSpace(a.Value) == "" {
				r.fail(fmt.Errorf("attribute %q is missing", a.Name))
			}
		}
		if r.version != "1.0" && r.version != "0.3" {
			r.fail(fmt.Errorf(`attribute "specversion" must be "1.0", not %s`, quote(r.version)))
		}
	}
	r.Type = cmp.Or(r.Type, PlainType)
	r.fail(r.Check())
	return r.Event, r.err
}

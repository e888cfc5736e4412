package events

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// Beyond this much data, binary mode is cheaper: nothing has to scan or encode it.
const maxStructuredData = 16 << 10

// Message writes the event in the form that is cheapest to publish and to read back. It may append
// to body. Data that is marshaled came from a JSON encoder, and need not be checked again.
func (e *Event) Message(header map[string][]string, body []byte, marshaled bool) []byte {
	if e.ID == "" || e.Source == "" || len(e.Data) > maxStructuredData {
		e.Binary(header, "ce-datacontenttype")
		if len(e.Data) > maxStructuredData {
			return e.Data
		}
		return append(body, e.Data...)
	}
	// An encoder passes on a raw message's invalid UTF-8 and lone surrogates, which other readers refuse.
	if marshaled && utf8.Valid(e.Data) && !bytes.Contains(e.Data, []byte(`\u`)) {
		return append(append(appendName(e.appendAttributes(body, e.Attributes), "data"), e.Data...), '}')
	}
	return e.AppendJSON(body)
}

// Binary sets the headers of the event in binary mode. An event that lacks an id or a source
// gets no specversion, which makes it a plain task.
func (e *Event) Binary(header map[string][]string, contentTypeKey string) {
	set := func(name, value string) {
		if value != "" {
			header["ce-"+name] = []string{escape(value)}
		}
	}
	if e.ID != "" && e.Source != "" {
		set("specversion", "1.0")
	}
	set("id", e.ID)
	set("source", e.Source)
	set("type", e.Type)
	for _, a := range e.Attributes {
		header["ce-"+a.Name] = []string{escape(a.Value)}
	}
	if e.ContentType != "" {
		header[contentTypeKey] = []string{e.ContentType}
	}
}

// escape percent-encodes what the bindings say that a header value cannot hold.
func escape(value string) string {
	var escaped strings.Builder
	for _, b := range []byte(value) {
		if b <= ' ' || b > '~' || b == '"' || b == '%' {
			fmt.Fprintf(&escaped, "%%%02X", b)
		} else {
			escaped.WriteByte(b)
		}
	}
	return escaped.String()
}

// AppendJSON appends the event in structured mode. Reading it gives the same data, byte for byte.
func (e *Event) AppendJSON(b []byte) []byte { return e.appendJSON(b, e.Attributes) }

// appendJSON takes the attributes apart from the event, which lets a caller keep them on its stack.
func (e *Event) appendJSON(b []byte, attributes []Attribute) []byte {
	return append(appendData(e.appendAttributes(b, attributes), e.ContentType, e.Data), '}')
}

func (e *Event) appendAttributes(b []byte, attributes []Attribute) []byte {
	b = append(b, `{"specversion":"1.0"`...)
	b = appendString(b, "id", e.ID)
	b = appendString(b, "source", e.Source)
	b = appendString(b, "type", e.Type)
	for _, a := range attributes {
		if a.Literal {
			b = append(appendName(b, a.Name), a.Value...)
		} else {
			b = appendString(b, a.Name, a.Value)
		}
	}
	if e.ContentType != "" {
		b = appendString(b, "datacontenttype", e.ContentType)
	}
	return b
}

// textSlack is how much longer than its Base64 a text may be as a JSON string.
const textSlack = 4 << 10

func appendData(b []byte, contentType string, data []byte) []byte {
	switch {
	case len(data) == 0:
		return b
	case !isInline(contentType, data):
	case IsJSON(contentType):
		return append(appendName(b, "data"), data...)
	default:
		text, _ := jsontext.AppendQuote(appendName(b, "data"), data)
		if len(text)-len(b) <= base64.StdEncoding.EncodedLen(len(data))+textSlack {
			return text
		}
	}
	return append(base64.StdEncoding.AppendEncode(append(appendName(b, "data_base64"), '"'), data), '"')
}

// isInline reports whether a structured event can hold the data without Base64.
func isInline(contentType string, data []byte) bool {
	if IsJSON(contentType) {
		return len(bytes.TrimSpace(data)) == len(data) && isValidJSON(data)
	}
	return contentType != Bytes && utf8.Valid(data)
}

func isValidJSON(data []byte) bool { return jsontext.Value(data).IsValid(allowDuplicates) }

func appendName(b []byte, name string) []byte {
	return append(append(append(b, ',', '"'), name...), '"', ':')
}

func appendString(b []byte, name, value string) []byte {
	b, _ = jsontext.AppendQuote(appendName(b, name), value) // what is not UTF-8 becomes U+FFFD
	return b
}

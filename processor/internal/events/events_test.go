package events

import (
	"bytes"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jetlane/jetlane/processor/internal/scheduler"
)

type header = map[string][]string

var declared = header{"content-type": {"Application/CloudEvents+JSON; charset=utf-8"}}

func structured(members string) []byte {
	return []byte(`{"specversion":"1.0","id":"1","source":"s","type":"t"` + members + `}`)
}

var readable = []struct {
	name        string
	header      header
	body        []byte
	data        string
	attribute   string
	value       any
	contentType string
}{
	{name: "plain text", body: []byte(" hi\n"), data: " hi\n"},
	{name: "JSON that is no event", body: []byte(`{"a":{"specversion":"1.0"}}`), data: `{"a":{"specversion":"1.0"}}`},
	{name: "plain with headers", header: header{"CE-Note": {"a%20b"}}, attribute: "note", value: "a b"},
	{name: "a bare percent sign", header: header{"ce-note": {"100%"}}, attribute: "note", value: "100%"},
	{name: "byte-order mark", body: append([]byte("\ufeff"), structured(`,"data":1`)...), data: "1"},
	{name: "space before data", body: structured(`, "data" :  {"a": 1} `), data: `{"a": 1}`},
	{name: "spaced and escaped Base64", body: structured(`,"data_base64": "\u002B/8="`), data: "\xfb\xff"},
	{name: "null content type", body: structured(`,"datacontenttype":null,"data":"x"`), data: `"x"`},
	{name: "suffixed JSON", body: structured(`,"data":{},"datacontenttype":"application/vnd.x+json"`), data: "{}", contentType: "application/vnd.x+json"},
	{name: "text before its type", body: structured(`,"data":"a\n","datacontenttype":"text/plain"`), data: "a\n", contentType: Text},
	{name: "decimal", body: structured(`,"n":42.420`), attribute: "n", value: "42.420"},
	{name: "beyond int32", body: structured(`,"n":4294967296`), attribute: "n", value: "4294967296"},
	{name: "integer", body: structured(`,"n":-7`), attribute: "n", value: int32(-7)},
	{name: "boolean", body: structured(`,"b":false`), attribute: "b", value: false},
	{name: "underscore and capitals", body: structured(`,"Event_Source":"x"`), attribute: "event_source", value: "x"},
	{
		name: "binary", body: structured(""), data: string(structured("")), contentType: Text,
		header: header{"Ce-Specversion": {"1.0"}, "ce-id": {"2"}, "ce-source": {"s"}, "ce-type": {"t"}, "Content-Type": {Text}},
	},
}

func TestRead(t *testing.T) {
	for _, c := range readable {
		e, err := Read(c.header, c.body)
		if err != nil || string(e.Data) != c.data || e.ContentType != c.contentType || e.SDK().Extensions()[c.attribute] != c.value {
			t.Errorf("%s: got %+v, %v", c.name, e, err)
		}
	}
}

var flawed = map[string][]byte{
	`"data_base64"`:        structured(`,"data_base64":1`),
	"not Base64":           structured(`,"data_base64":"?"`),
	"both":                 structured(`,"data":1,"data_base64":"aGk="`),
	"closing brace":        append(structured(""), 'x'),
	"not valid JSON":       []byte(`{"specversion":"1.0","id":`),
	`"id" is missing`:      []byte(`{"specversion":"1.0","source":"s","type":"t"}`),
	`"id" is given twice`:  structured(`,"ID":"2"`),
	`"specversion" must`:   []byte(`{"specversion":1.0,"id":"1","source":"s","type":"t"}`),
	`"expirytime"`:         structured(`,"expirytime":"tomorrow"`),
	`"a.b"`:                structured(`,"a.b":1`),
	`"nested"`:             structured(`,"nested":{}`),
	`"datacontenttype"`:    structured(`,"datacontenttype":"xyz"`),
	`"correlationid" is 2`: structured(`,"correlationid":"` + strings.Repeat("x", 2000) + `"`),
	"max depth":            structured(`,"data":` + strings.Repeat("[", 20_000)),
}

func TestReadNamesTheFlaw(t *testing.T) {
	for want, body := range flawed {
		for _, h := range []header{nil, declared} {
			if _, err := Read(h, body); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got the error %.200v, want one with %s", err, want)
			}
		}
	}
}

func TestTaskIsAnsweredOnlyAtAllowedInboxes(t *testing.T) {
	rules := Rules{Queue: "q", ReplyPrefixes: []string{"_INBOX."}}
	for inbox, allowed := range map[string]bool{"_INBOX.a": true, "$JS.API.STREAM.DELETE.q": false, "_INBOX.>": false, "_INBOX.a%20b": false, "_INBOX.": false} {
		task := rules.Task(&Message{Seq: 1, Subject: "q.submit.g", Header: header{"ce-replyto": {inbox}}})
		if (task.ReplyTo != "") != allowed || (task.Flaw == "") != allowed {
			t.Errorf("%q: answered at %q, with the flaw %q", inbox, task.ReplyTo, task.Flaw)
		}
	}
}

// canonical leaves out what only one of the two modes can say.
func canonical(e Event) Event {
	attributes := []Attribute{}
	for _, a := range e.Attributes {
		if a.Name == "time" {
			a.Value = e.Time("time").UTC().String()
		}
		if a.Literal && a.Value == "-0" {
			a.Value = "0"
		}
		if a.Value != "" {
			attributes = append(attributes, Attribute{Name: a.Name, Value: a.Value})
		}
	}
	slices.SortFunc(attributes, func(a, b Attribute) int { return strings.Compare(a.Name, b.Name) })
	e.Attributes, e.Data = attributes, append([]byte{}, e.Data...)
	return e
}

// FuzzRead checks that nothing panics, and that whatever is read survives each way of writing it.
func FuzzRead(f *testing.F) {
	for _, c := range readable {
		f.Add("ce-note", "a%20b", c.body)
	}
	for _, body := range flawed {
		f.Add("Content-Type", Structured, body[:min(len(body), 200)])
	}
	f.Fuzz(func(t *testing.T, key, value string, body []byte) {
		e, err := Read(header{key: {value}}, body)
		if err != nil || e.ID == "" || e.Source == "" {
			return
		}
		viaJSON, jsonErr := Read(nil, e.AppendJSON(nil))
		binary := header{}
		e.Binary(binary, "ce-datacontenttype")
		viaBinary, binaryErr := Read(binary, e.Data)
		viaSDK, sdkErr := FromSDK(e.SDK())
		if jsonErr != nil || binaryErr != nil || sdkErr != nil {
			t.Fatalf("%+v cannot be read back: %v, %v, %v", e, jsonErr, binaryErr, sdkErr)
		}
		for _, got := range []Event{viaJSON, viaBinary, viaSDK} {
			if !reflect.DeepEqual(canonical(got), canonical(e)) {
				t.Fatalf("%+v came back as %+v", e, got)
			}
		}
	})
}

// FuzzResult checks that any output within the limit fits in a message, on one line, and reads back.
func FuzzResult(f *testing.F) {
	const maxPayload = 64 << 10
	f.Add("", []byte("{\n \"a\": 1\n}\n"), 1)
	f.Add("", []byte("\x01"), MaxOutput(maxPayload))
	f.Add(JSON, []byte("not JSON"), 1)
	f.Add(Text, []byte("\xff\""), 30_000)
	f.Fuzz(func(t *testing.T, contentType string, piece []byte, count int) {
		output := bytes.Repeat(piece, min(max(count, 0), maxPayload/(1+len(piece))*2))
		r := &scheduler.Result{Outcome: scheduler.Succeeded, Verdict: Output(contentType, output, func() int { return maxPayload }), Attempts: 2, Time: time.Unix(1e9, 1).UTC()}
		r.Ticket = &scheduler.Ticket{Seq: 1 << 60, Group: "a b", ID: `"`}
		if r.Code != "" {
			if r.Outcome = scheduler.Failed; len(output) <= MaxOutput(maxPayload) {
				t.Fatalf("%d bytes were refused", len(output))
			}
		}
		text := AppendResult(nil, Source("q"), r)
		got, queue, err := ReadResult(text)
		if len(text) > maxPayload-Envelope/2 || bytes.Contains(text, []byte("\n")) || err != nil || queue != "q" || !reflect.DeepEqual(got, r) {
			t.Fatalf("%.200s (%d bytes) came back as %.200v, %v", text, len(text), got, err)
		}
	})
}

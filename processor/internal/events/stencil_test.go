package events

import (
	"bytes"
	"fmt"
	"reflect"
	"testing"
)

// FuzzStencil checks that what a stencil has read before never changes what it reads next.
func FuzzStencil(f *testing.F) {
	first := structured(`,"replyto":"_INBOX.a","data":{"n":1}`)
	for _, data := range []string{`2`, `"x"`, `null`, ` 2`, `2 `, ``, `{`, `1,"subject":"s"`, `1} {`, "\"\xff\""} {
		f.Add(first, bytes.Replace(first, []byte(`{"n":1}`), []byte(data), 1), "", "")
	}
	for _, id := range []string{`"2"`, `""`, `" "`, `"\u0032"`, `"\""`, "\"\x7f\"", "\"\xff\""} {
		f.Add(first, bytes.Replace(first, []byte(`"1"`), []byte(id), 1), "", "")
	}
	f.Add([]byte(`{"specversion":"1.0","id":"","id":"x","source":"s","type":"t","data":1}`), []byte(`{"specversion":"1.0","id":"y","id":"x","source":"s","type":"t","data":1}`), "", "")
	f.Add(first, first, "ce-specversion", "1.0")
	f.Add(structured(`,"data":1`), structured(`,"data":1`), "ce-replyto", "_INBOX.b")
	f.Add(structured(`,"data_base64":"bnVsbA==","data":null`), structured(`,"data_base64":"bnVsbA==","data":1`), "", "")
	f.Add(structured(`,"datacontenttype":"text/plain","data":1`), structured(`,"datacontenttype":"text/plain","data":"x"`), "", "")
	f.Fuzz(func(t *testing.T, first, second []byte, key, value string) {
		for _, headers := range [][2]header{{nil, {key: {value}}}, {{key: {value}}, nil}} {
			var s Stencil
			_, _ = s.Read(headers[0], first)
			got, err := s.Read(headers[1], second)
			want, wantErr := Read(headers[1], second)
			if !reflect.DeepEqual(got, want) || fmt.Sprint(err) != fmt.Sprint(wantErr) {
				t.Fatalf("after %q, %q gave %+v, %v; want %+v, %v", first, second, got, err, want, wantErr)
			}
		}
	})
}

func TestStencilFitsWhatTheClientWrites(t *testing.T) {
	e := Event{ID: "1", Source: "s", Type: "t", ContentType: JSON, Attributes: []Attribute{{Name: ReplyTo, Value: "_INBOX.a"}}, Data: []byte("1")}
	var s Stencil
	if _, err := s.Read(nil, e.Message(header{}, nil, true)); err != nil {
		t.Fatal(err)
	}
	e.ID, e.Data = "another", []byte(`{"n":2}`)
	if got, ok := s.fill(e.Message(header{}, nil, true)); !ok || !reflect.DeepEqual(got, e) {
		t.Errorf("got %+v, %v", got, ok)
	}
}

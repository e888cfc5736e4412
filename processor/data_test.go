package processor

import (
	"encoding/json"
	"math/big"
	"reflect"
	"testing"
	"time"

	"github.com/jetlane/jetlane/processor/internal/events"
)

type embeddedFields struct{ Inner int }

// assorted has what JSON v2 would by default treat otherwise than encoding/json.
type assorted struct {
	embeddedFields
	Name     string
	Number   json.Number
	Pointer  *json.Number
	Raw      json.RawMessage
	Quoted   int `json:",string"`
	Wait     time.Duration
	When     time.Time
	Big      *big.Int
	Bytes    []byte
	Pair     [2]byte
	Set      map[int]bool
	Anything any
	Opaque   struct{ _ int }
}

func FuzzDataDecodesAsByEncodingJSON(f *testing.F) {
	for _, text := range []string{
		`{"inner":1,"NAME":"a","name":"b\ud800","unknown":[{}]}`, "{\"Name\":\"\xff\"}", `null`, `[]`, `{} x`,
		`{"Number":12345678901234567890.5,"Pointer":"1e3"}`, `{"Number":null,"Pointer":null}`, `{"Number":"one"}`,
		`{"Raw": [1, 2],"Quoted":"7","Wait":1000,"When":"2030-01-02T03:04:05,5Z","Big":123456789012345678901234567890}`,
		`{"Bytes":"aG\nk=","Pair":[1,2,3],"Set":{"1":true},"Anything":{"a":[1.5,null]},"Opaque":{}}`, `{"Quoted":7}`,
	} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var got, want assorted
		err, wantErr := decode(Output{events.JSON, text}, &got), json.Unmarshal(text, &want)
		if len(text) > 0 && ((err == nil) != (wantErr == nil) || err == nil && !reflect.DeepEqual(got, want)) {
			t.Fatalf("%q gave %+v, %v; want %+v, %v", text, got, err, want, wantErr)
		}
	})
}

package processor

import (
	"bytes"
	"encoding/json"
	"fmt"

	jsonv2 "github.com/go-json-experiment/json"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/jetlane/jetlane/processor/internal/events"
)

// likeEncodingJSON has JSON v2 decode by the rules of encoding/json, in a third of the time.
var likeEncodingJSON = jsonv2.JoinOptions(jsonv1.DefaultOptionsV1(), jsonv2.WithUnmarshalers(
	jsonv2.UnmarshalFunc(func(text []byte, n *json.Number) error { return json.Unmarshal(text, n) }),
))

func encode[T any](value T) (Output, error) {
	if raw, ok := any(value).([]byte); ok {
		return Output{ContentType: events.Bytes, Data: bytes.Clone(raw)}, nil
	}
	data, err := json.Marshal(value)
	return Output{ContentType: events.JSON, Data: data}, err
}

func decode[T any](from Output, into *T) error {
	switch target := any(into).(type) {
	case *Output:
		*target = from
		return nil
	case *[]byte:
		*target = bytes.Clone(from.Data) // a retry must get the data unchanged
		return nil
	case *string:
		if !events.IsJSON(from.ContentType) || jsonv2.Unmarshal(from.Data, target, likeEncodingJSON) != nil {
			*target = string(from.Data)
		}
		return nil
	}
	if len(from.Data) == 0 {
		return nil
	}
	if err := jsonv2.Unmarshal(from.Data, into, likeEncodingJSON); err != nil {
		return fmt.Errorf("the data is not a %T: %w", *into, err)
	}
	return nil
}

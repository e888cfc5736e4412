package processor

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/jetlane/jetlane/processor/internal/events"
)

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
		if !events.IsJSON(from.ContentType) || json.Unmarshal(from.Data, target) != nil {
			*target = string(from.Data)
		}
		return nil
	}
	if len(from.Data) == 0 {
		return nil
	}
	if err := json.Unmarshal(from.Data, into); err != nil {
		return fmt.Errorf("the data is not a %T: %w", *into, err)
	}
	return nil
}

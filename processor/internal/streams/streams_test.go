package streams

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json"
)

func FuzzPlainAck(f *testing.F) {
	for _, text := range []string{
		`{"stream":"tasks","seq":7}`, `{"stream":"tasks","seq":7,"duplicate":true}`, `{"stream":"tasks","duplicate":true,"domain":"hub","seq":7}`,
		`{"error":{"code":503},"stream":"tasks","seq":0}`, `OK`,
	} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var want Ack
		if seq := plainAck(text); seq != 0 && json.Unmarshal(text, &want) == nil && want != (Ack{Seq: seq}) {
			t.Fatalf("%s was taken for the plain ack of %d", text, seq)
		}
	})
}

func TestGaugeTellsABusyMachineFromASyncingServer(t *testing.T) {
	const busy = 2 * time.Millisecond
	for write, want := range map[time.Duration]int{5 * time.Microsecond: MaxBatch, 60 * time.Microsecond: 0, 200 * time.Microsecond: 0} {
		synctest.Test(t, func(t *testing.T) {
			var g gauge
			for range 2 {
				time.Sleep(time.Minute)
				probe, began := g.singly(MaxBatch, MaxBatch), time.Now()
				time.Sleep(busy + time.Duration(probe)*write)
				g.measure(probe, began)
			}
			if got := g.singly(MaxBatch, MaxBatch); got != want {
				t.Errorf("at %v a write, %d go singly; want %d", write, got, want)
			}
		})
	}
}

package main

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/jetlane/jetlane/processor"
)

func TestEventsHaveTheStatedSize(t *testing.T) {
	for _, w := range mainWorkloads() {
		for _, task := range w.plan(2000).tasks {
			if size := len(task.eventJSON()); size != eventBytes {
				t.Fatalf("%s: task %d has %d bytes", w.name, task.data.N, size)
			}
		}
	}
}

func TestNoGroupSetsThePaceOfSkewed(t *testing.T) {
	p := skewedPlan(100_000)
	workMS, total, busiest := map[string]int{}, 0, 0
	for _, task := range p.tasks {
		workMS[task.group] += task.data.SleepMS
		total += task.data.SleepMS
		busiest = max(busiest, workMS[task.group])
	}
	if perSlot := total / p.slots; busiest >= perSlot || busiest < 20*total/len(workMS) {
		t.Errorf("the busiest of %d groups has %d ms of work, and a slot %d ms", len(workMS), busiest, perSlot)
	}
}

func TestTableComparesMediansWithTheFastestRival(t *testing.T) {
	newCell := func(name string, r role, rates ...float64) *cell {
		c := &cell{system: system{name: name, role: r}}
		for _, rate := range rates {
			c.trials = append(c.trials, figures{rateFigure: rate})
		}
		return c
	}
	var table strings.Builder
	err := printTable(&table, []*cell{
		newCell("jetlane", measured, 900, 100, 800),
		newCell("slow", rival, 100), newCell("fast", rival, 200), newCell("unordered", measured, 500),
		newCell("publish-embedded", baseline, 4000), newCell("publish", baseline, 1000),
	})
	if want := "jetlane 800 100-900 4.00x 0.80x"; err != nil || !strings.Contains(strings.Join(strings.Fields(table.String()), " "), want) {
		t.Errorf("error %v; want the row %q in %s", err, want, &table)
	}
}

func TestSoakVerdict(t *testing.T) {
	level := slices.Repeat([]float64{100}, 8)
	growing := []float64{10, 20, 30, 40, 50, 60, 70, 80}
	sawtooth := []float64{10, 50, 100, 60, 100, 60, 105, 60}
	if err := soakVerdict(100, level, sawtooth, level); err != nil {
		t.Error(err)
	}
	for want, err := range map[string]error{
		"throughput": soakVerdict(100, sawtooth, level, level),
		"memory":     soakVerdict(100, level, growing, level),
		"disk":       soakVerdict(100, level, level, growing),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a verdict against %s", err, want)
		}
	}
}

func TestCheckerNoticesTasksOutOfOrder(t *testing.T) {
	for _, order := range [][]uint64{{1, 2}, {2, 1}} {
		var c checker
		for i, sequence := range order {
			c.attempt(processor.TaskInfo{Sequence: sequence, Group: "g", Attempt: 1, Fence: uint64(i + 1)}, func() {})
			if err := c.finished(&processor.Result{Sequence: sequence, Group: "g", Attempts: 1, Outcome: processor.Succeeded}); err != nil {
				t.Fatal(err)
			}
		}
		if err := c.check(1); (err == nil) != slices.IsSorted(order) {
			t.Errorf("order %v: got %v", order, err)
		}
	}
}

func TestBadUsageNamesTheCause(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	for args, want := range map[string]string{
		"--systems rabbit":                     `no system is named "rabbit"`,
		"--wide --workloads groups":            `no workload is named "groups"`,
		"--systems publish --workloads sparse": "none of these systems",
		"--fsync sometimes":                    "use on, off or both",
		"--rounds 0":                           "must be positive",
		"--systems groupmq":                    "apt install redis-server",
	} {
		if err := run(t.Context(), strings.Fields(args), io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}

func TestJSONHasALineForEachCell(t *testing.T) {
	var output bytes.Buffer
	args := append(strings.Fields("--json --systems jetlane-embedded --tasks 200 --rounds 1 --timeout 1m --dir"), t.TempDir())
	if err := run(t.Context(), args, &output, io.Discard); err != nil {
		t.Fatal(err)
	}
	lines := json.NewDecoder(&output)
	for _, w := range mainWorkloads() {
		for _, fsync := range []bool{true, false} {
			var line struct {
				Workload, System string
				Fsync            bool
				Rate             float64 `json:"tasks_per_second"`
			}
			if err := lines.Decode(&line); err != nil || line.Workload != w.name || line.Fsync != fsync || line.System != "jetlane-embedded" || line.Rate <= 0 {
				t.Fatalf("%s with fsync %v: got %+v, error %v", w.name, fsync, line, err)
			}
		}
	}
}

func TestSamplesCountForTheirInnermostOwner(t *testing.T) {
	const submit = "\t  4a1 github.com/jetlane/jetlane/processor.submit[go.shape.int]\n\t  4a2 main.submit\n"
	got := countSamples("bench \n\tffffffff81a0 clear_page\n" + submit +
		"\nbench \n\t  410 runtime.mallocgc\n" + submit +
		"\nbench \n\t  410 runtime.mallocgc\n\t  420 github.com/nats-io/nats%2ego.(*Conn).publish\n" + submit +
		"\nbench \n\t  430 runtime.gcDrain\n" +
		"\nnats-server \n\t  430 runtime.gcDrain\n")
	if want := map[string]int{"kernel": 1, "jetlane": 1, "client": 1, "runtime": 1, "server": 1}; !maps.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

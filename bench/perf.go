package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

const sampleEvery = 500 * time.Microsecond

var perf = program{"perf", "apt install linux-perf, on Linux only"}

// startPerf samples this process and its servers, kernel included, until stop is called. When the
// trial closes, its figures say where the CPU time of a task went.
func (t *trial) startPerf(ctx context.Context) (stop func(), err error) {
	if !t.profile.perf {
		return func() {}, nil
	}
	pids, samples := strconv.Itoa(os.Getpid()), filepath.Join(t.dir, "perf.data")
	for _, s := range t.servers {
		pids += "," + strconv.Itoa(s.pid)
	}
	var complaints strings.Builder
	cmd := exec.CommandContext(ctx, perf.name, "record", "--event=cpu-clock", fmt.Sprint("--count=", sampleEvery.Nanoseconds()), "-g",
		"--pid="+pids, "--output="+samples, "--delay=-1", "--control=fd:0,1")
	cmd.Stderr = &complaints
	commands, inErr := cmd.StdinPipe()
	acks, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		return nil, err
	}
	_, _ = io.WriteString(commands, "enable\n") // if perf has ended, the read says so
	if _, err := acks.Read(make([]byte, 16)); err != nil {
		return nil, fmt.Errorf("perf: %w: %s", errors.Join(err, cmd.Wait()), &complaints)
	}
	t.onClose(func() error {
		if err := cmd.Wait(); err != nil {
			return fmt.Errorf("perf: %w: %s", err, &complaints)
		}
		script, err := exec.CommandContext(ctx, perf.name, "script", "--input="+samples, "--fields=comm,ip,sym").Output()
		if err == nil && !bytes.Contains(script, []byte(" main.")) {
			return errors.New("perf found no symbols, which go run strips: use go run -ldflags=-s=false")
		}
		t.recordShares(countSamples(string(script)))
		return err
	})
	return func() { _, _ = io.WriteString(commands, "stop\n") }, nil
}

func (t *trial) recordShares(samples map[string]int) {
	total := 0
	for _, owner := range []string{"kernel", "server", "client", "jetlane", "json", "bench", "runtime"} {
		t.figures["in_"+owner+"_us"] = micros(sampleEvery) * float64(samples[owner]) / float64(len(t.tasks)-t.skipped)
		total += samples[owner]
	}
	t.figures["nats_and_kernel_percent"] = 100 * float64(samples["kernel"]+samples["server"]+samples["client"]) / float64(max(total, 1))
}

// countSamples reads what perf script prints: for each sample, its program and then its stack.
func countSamples(script string) map[string]int {
	samples := map[string]int{}
	for sample := range strings.SplitSeq(strings.TrimSpace(script), "\n\n") {
		if program, stack, ok := strings.Cut(sample, "\n"); ok {
			samples[owner(strings.TrimSpace(program), stack)]++
		}
	}
	return samples
}

// owner goes by the innermost frame that is neither the runtime's nor a general library's. So
// whoever allocates pays for that, but background garbage collection is nobody's.
func owner(program, stack string) string {
	switch {
	case strings.HasPrefix(strings.TrimSpace(stack), "ffff"):
		return "kernel"
	case program == natsServer.name:
		return "server"
	}
	for frame := range strings.Lines(stack) {
		has := func(text string) bool { return strings.Contains(frame, text) }
		switch {
		case has("/nats-server/"):
			return "server"
		case has("/nats%2ego") || has("/nats.go/") || has("/orbit.go/"):
			return "client"
		case has("/processor.encode[") || has("/processor.decode["):
			return "json"
		case has("/processortest/"):
			return "bench"
		case has("/jetlane/") || has(".Definition["): // a generic closure is named after its user
			return "jetlane"
		case has(" main."):
			return "bench"
		}
	}
	return "runtime"
}

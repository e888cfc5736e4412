// Command bench measures Jetlane beside its peers. README.md gives the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

var logger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))

type options struct {
	workloads     []workload
	fsync         []bool
	tasks, rounds int
	cellBudget    time.Duration // a cell that has taken this long gets no more rounds; 0 for no limit
	timeout       time.Duration
	dir           string
	profileDir    string
	profileFor    int
	perf          bool
	json          bool
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	o, err := parseOptions(args, stderr)
	if err != nil {
		return err
	}
	if err := checkInstalled(o.workloads); err != nil {
		return err
	}
	if o.perf {
		if err := perf.check(); err != nil {
			return err
		}
	}
	report := printTable
	if o.json {
		report = printJSON
	}
	var failures []error
	for _, w := range o.workloads {
		for _, fsync := range o.fsync {
			cells, err := o.compare(ctx, w, fsync, stderr)
			failures = append(failures, err, report(stdout, cells))
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
		}
	}
	return errors.Join(failures...)
}

func parseOptions(args []string, stderr io.Writer) (o options, err error) {
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(stderr)
	quick := flags.Bool("quick", false, "fewer tasks, and fewer rounds for slow cells")
	wide := flags.Bool("wide", false, "run the wider cases, which --workloads selects from, in place of the main table")
	soakFor := flags.Duration("soak", 0, "run only the soak test, for this `duration`")
	soakRate := flags.Int("soak-rate", 3000, "tasks a second in the soak test")
	workloads := flags.String("workloads", "", "comma-separated `names` of the workloads to run (default all)")
	systems := flags.String("systems", "", "comma-separated `names` of the systems to run (default all)")
	fsync := flags.String("fsync", "both", "on, off or both")
	flags.IntVar(&o.tasks, "tasks", 0, "tasks in a trial; slow workloads take a share (default 100000, or 20000 with --quick)")
	flags.IntVar(&o.rounds, "rounds", 3, "trials in a cell")
	flags.DurationVar(&o.timeout, "timeout", 5*time.Minute, "limit for one trial")
	flags.StringVar(&o.dir, "dir", os.TempDir(), "where servers store their data; must be a real disk for fsync to count")
	flags.StringVar(&o.profileDir, "profile", "", "write CPU profiles of this process and of nats-server to `directory`")
	flags.IntVar(&o.profileFor, "profile-seconds", 5, "length of nats-server's profile")
	flags.BoolVar(&o.perf, "perf", false, "split each task's CPU time among the kernel, NATS and Jetlane, with Linux perf")
	flags.BoolVar(&o.json, "json", false, "print a JSON line for each cell")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	if flags.NArg() > 0 {
		return o, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	defaultTasks := 100_000
	if *quick {
		defaultTasks, o.cellBudget = 20_000, 2*time.Second
	}
	if o.tasks == 0 {
		o.tasks = defaultTasks
	}
	if o.tasks < 1 || o.rounds < 1 || o.profileFor < 1 || *soakRate < 1 || *soakFor < 0 {
		return o, errors.New("--tasks, --rounds, --profile-seconds, --soak and --soak-rate must be positive")
	}
	if o.fsync = map[string][]bool{"on": {true}, "off": {false}, "both": {true, false}}[*fsync]; o.fsync == nil {
		return o, fmt.Errorf("--fsync is %q: use on, off or both", *fsync)
	}
	all := mainWorkloads()
	switch {
	case *soakFor > 0:
		all = soakWorkloads(soak{*soakFor, *soakRate, stderr})
		o.rounds, o.fsync, o.timeout = 1, []bool{true}, o.timeout+*soakFor
	case *wide:
		all = wideWorkloads()
	}
	o.workloads, err = choose(all, *workloads, *systems)
	return o, err
}

// choose keeps the named workloads, and of each the named systems.
func choose(all []workload, workloads, systems string) ([]workload, error) {
	var workloadNames, systemNames []string
	for _, w := range all {
		workloadNames = append(workloadNames, w.name)
		for _, s := range w.systems {
			if !slices.Contains(systemNames, s.name) {
				systemNames = append(systemNames, s.name)
			}
		}
	}
	workloadNames, err := pick("workload", workloads, workloadNames)
	if err != nil {
		return nil, err
	}
	if systemNames, err = pick("system", systems, systemNames); err != nil {
		return nil, err
	}
	var chosen []workload
	for _, w := range all {
		w.systems = slices.DeleteFunc(w.systems, func(s system) bool { return !slices.Contains(systemNames, s.name) })
		if slices.Contains(workloadNames, w.name) && len(w.systems) > 0 {
			chosen = append(chosen, w)
		}
	}
	if len(chosen) == 0 {
		return nil, errors.New("none of these systems runs these workloads")
	}
	return chosen, nil
}

// pick returns the names in a comma-separated list, or all that are known if it is empty.
func pick(kind, list string, known []string) ([]string, error) {
	if list == "" {
		return known, nil
	}
	names := strings.Split(list, ",")
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("no %s is named %q: use %s", kind, name, strings.Join(known, ", "))
		}
	}
	return names, nil
}

func checkInstalled(workloads []workload) error {
	var missing []string
	for _, w := range workloads {
		for _, s := range w.systems {
			for _, check := range s.needs {
				if err := check(); err != nil && !slices.Contains(missing, err.Error()) {
					missing = append(missing, err.Error())
				}
			}
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("install what is missing, or leave its system out with --systems:\n  %s", strings.Join(missing, "\n  "))
	}
	return nil
}

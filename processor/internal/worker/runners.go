package worker

import "sync"

// runners give each attempt a goroutine as soon as it needs one. A runner that takes an attempt
// first sends for another if more wait. So none waits behind a slow handler, and short ones share
// a goroutine: waking one costs more than an empty task, and growing a new one's stack more still.
type runners struct {
	run  func(*attempt)
	call chan struct{} // to an idle runner
	done chan struct{}

	mu      sync.Mutex
	waiting []*attempt
	called  bool // a runner is on its way
}

func newRunners(run func(*attempt)) *runners {
	return &runners{run: run, call: make(chan struct{}), done: make(chan struct{})}
}

func (r *runners) launch(attempts []*attempt) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.waiting) == 0 {
		r.waiting = attempts
	} else {
		r.waiting = append(r.waiting, attempts...)
	}
	r.sendForRunner()
}

// dismiss ends each runner once it finds nothing to run.
func (r *runners) dismiss() { close(r.done) }

func (r *runners) sendForRunner() {
	if len(r.waiting) == 0 || r.called {
		return
	}
	r.called = true
	select {
	case r.call <- struct{}{}:
	default:
		go r.serve()
	}
}

func (r *runners) serve() {
	for {
		r.arrive()
		for a := r.take(); a != nil; a = r.take() {
			r.run(a)
		}
		select {
		case <-r.call:
		case <-r.done:
			return
		}
	}
}

func (r *runners) arrive() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.called = false
}

func (r *runners) take() (a *attempt) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.waiting) > 0 {
		a, r.waiting[0] = r.waiting[0], nil
		r.waiting = r.waiting[1:]
		r.sendForRunner()
	}
	return a
}

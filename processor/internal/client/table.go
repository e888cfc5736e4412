package client

const pageSize = 16

// A table holds promises by sequence. Tasks are stored and end in runs, so it keeps neighbors
// together: in a plain map of a long queue, each would be a miss of the processor's cache.
type table map[uint64]*page

type page [pageSize]*Promise

func (t table) get(seq uint64) *Promise {
	if page := t[seq/pageSize]; page != nil {
		return page[seq%pageSize]
	}
	return nil
}

// swap returns the promise that was there. Putting nil removes it.
func (t table) swap(seq uint64, p *Promise) (old *Promise) {
	held := t[seq/pageSize]
	if held == nil {
		held = new(page)
		t[seq/pageSize] = held
	}
	old, held[seq%pageSize] = held[seq%pageSize], p
	if p == nil && *held == (page{}) {
		delete(t, seq/pageSize)
	}
	return old
}

func (t table) sequences(yield func(uint64) bool) {
	for number, page := range t {
		for i, p := range page {
			if p != nil && !yield(number*pageSize+uint64(i)) {
				return
			}
		}
	}
}

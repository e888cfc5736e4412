package scheduler

// node is an item's place in at most one heap. It lives inside the item, so that
// entering and leaving a heap allocate nothing.
type node[T any] struct {
	item  T
	index int
	heap  *heap[T]
}

// An entry keeps its key beside those that it is compared with, since the items are scattered in memory.
type entry[T any] struct {
	key int64
	*node[T]
}

// heap is a min-heap whose items can leave from any position.
type heap[T any] struct{ entries []entry[T] }

// fanOut children fill one cache line.
const fanOut = 4

// top is valid until the heap changes.
func (h *heap[T]) top() *entry[T] {
	if len(h.entries) == 0 {
		return nil
	}
	return &h.entries[0]
}

func (h *heap[T]) push(n *node[T], item T, key int64) {
	n.item, n.heap = item, h
	h.entries = append(h.entries, entry[T]{})
	h.settle(entry[T]{key, n}, len(h.entries)-1)
}

// due removes and returns the top item if its key is at most the given one.
func (h *heap[T]) due(key int64) (item T, ok bool) {
	if top := h.top(); top != nil && top.key <= key {
		item, ok = top.item, true
		top.leave()
	}
	return item, ok
}

func (n *node[T]) leave() {
	h := n.heap
	if h == nil {
		return
	}
	end := len(h.entries) - 1
	moved := h.entries[end]
	h.entries[end] = entry[T]{}
	h.entries, n.heap = h.entries[:end], nil
	if moved.node != n {
		h.settle(moved, n.index)
	}
}

// settle moves a hole up or down until the entry fits in it.
func (h *heap[T]) settle(e entry[T], hole int) {
	for hole > 0 && e.key < h.entries[(hole-1)/fanOut].key {
		hole = h.move((hole-1)/fanOut, hole)
	}
	for first := fanOut*hole + 1; first < len(h.entries); first = fanOut*hole + 1 {
		least := first
		for child := first + 1; child < min(first+fanOut, len(h.entries)); child++ {
			if h.entries[child].key < h.entries[least].key {
				least = child
			}
		}
		if e.key <= h.entries[least].key {
			break
		}
		hole = h.move(least, hole)
	}
	h.entries[hole], e.index = e, hole
}

func (h *heap[T]) move(from, to int) (hole int) {
	h.entries[to] = h.entries[from]
	h.entries[to].index = to
	return from
}

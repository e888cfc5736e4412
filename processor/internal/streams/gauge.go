package streams

import "time"

// A gauge chooses between single writes and atomic batches.
//
// An atomic batch is written twice and costs about 3 ms whatever its size, but shares one sync.
// Single writes cost a third as much, unless the server syncs each of them. A client cannot ask
// whether it does, so the gauge times them.
type gauge struct {
	cheap     bool
	strikes   int // slow rounds in a row
	nextProbe time.Time
	unclear   bool // the last probe was too short to tell a busy machine from a quick disk
}

const (
	// A round of fewer messages says more of the network than of the disk.
	probeSize     = 32
	longProbeSize = 256
	// No sync is as fast as cheapWrite. Between it and dearWrite, a busy machine may be the cause.
	cheapWrite = 30 * time.Microsecond
	dearWrite  = 100 * time.Microsecond
	// Fewer writes than this take less time than one atomic batch, even if each is synced.
	minAtomic = 16
)

func (g *gauge) singly(count, together int) int {
	switch room := min(together, count-minAtomic); {
	case count < minAtomic || g.cheap && count/together < 3*minAtomic:
		return count
	case g.cheap || room < probeSize || time.Now().Before(g.nextProbe):
		return 0
	case g.unclear:
		return min(room, longProbeSize)
	}
	return probeSize
}

func (g *gauge) measure(count int, began time.Time) {
	if count < probeSize {
		return
	}
	switch each := time.Since(began) / time.Duration(count); {
	case each < cheapWrite:
		g.cheap, g.strikes = true, 0
	case !g.cheap || each > dearWrite:
		g.strikes, g.unclear = g.strikes+1, each <= dearWrite
		g.cheap = g.cheap && g.strikes < 2
		g.nextProbe = time.Now().Add(min(10*time.Millisecond<<min(g.strikes, 12), 30*time.Second))
	}
}

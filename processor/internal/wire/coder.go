// Package wire is the binary form of what Jetlane's own processes exchange and store: records,
// results, orders and reports. docs/storage.md gives the format.
package wire

import (
	"encoding/binary"
	"errors"
	"time"
)

// Version is the format of everything in this package and of the streams that hold it.
const Version = 1

// ErrMalformed is returned for bytes that this package did not write.
var ErrMalformed = errors.New("malformed message")

// A Coder either writes the values that it is shown, or fills them from its input. So one
// function for each type describes both directions, and they cannot drift apart.
type Coder struct {
	buf     []byte
	reading bool
	err     error
	// recent is strings that were read, by length: most fields are the same in one record as in the next.
	recent [32]string
}

// Writer returns a coder that appends to buf.
func Writer(buf []byte) *Coder { return &Coder{buf: buf} }

// Reader returns a coder that reads buf.
func Reader(buf []byte) *Coder { return &Coder{buf: buf, reading: true} }

// Buffer is what has been written, or what is left to read.
func (c *Coder) Buffer() []byte { return c.buf }

// Err is the first error in reading.
func (c *Coder) Err() error { return c.err }

func (c *Coder) fail() { c.buf, c.err = nil, ErrMalformed }

// Uint codes an unsigned varint.
func (c *Coder) Uint(v *uint64) {
	if c.reading {
		*v = c.read()
	} else {
		c.write(*v)
	}
}

func (c *Coder) write(v uint64) {
	if v < 0x80 {
		c.buf = append(c.buf, byte(v))
	} else {
		c.buf = binary.AppendUvarint(c.buf, v)
	}
}

func (c *Coder) read() uint64 {
	value, size := binary.Uvarint(c.buf)
	if size <= 0 {
		c.fail()
		return 0
	}
	c.buf = c.buf[size:]
	return value
}

// Int codes a signed integer as the varint of its two's complement.
func Int[T ~int | ~int64](c *Coder, v *T) {
	if c.reading {
		*v = T(c.read())
	} else {
		c.write(uint64(*v))
	}
}

// Bool codes 0 or 1.
func (c *Coder) Bool(v *bool) {
	var u uint64
	if *v {
		u = 1
	}
	if c.Uint(&u); c.reading {
		*v = u != 0
	}
}

// Time codes seconds since 1970 and then nanoseconds, or a lone 0 for the zero time.
func (c *Coder) Time(v *time.Time) {
	var seconds int64
	if !v.IsZero() {
		seconds = v.Unix()
	}
	if Int(c, &seconds); seconds == 0 {
		return
	}
	nanos := int64(v.Nanosecond())
	if Int(c, &nanos); c.reading {
		*v = time.Unix(seconds, nanos)
	}
}

// Bytes codes a length and that many bytes.
func (c *Coder) Bytes(v *[]byte) {
	if c.reading {
		*v = append([]byte(nil), c.take()...)
		return
	}
	c.write(uint64(len(*v)))
	c.buf = append(c.buf, *v...)
}

// String codes a length and that many bytes.
func (c *Coder) String(v *string) {
	if !c.reading {
		c.write(uint64(len(*v)))
		c.buf = append(c.buf, *v...)
	} else if text := c.take(); len(text) > 0 {
		recent := &c.recent[len(text)%len(c.recent)]
		if *recent != string(text) {
			*recent = string(text)
		}
		*v = *recent
	}
}

func (c *Coder) take() (taken []byte) {
	size := c.count()
	taken, c.buf = c.buf[:size], c.buf[size:]
	return taken
}

// count refuses one that the input is too short to back, before anything is allocated for it.
func (c *Coder) count() int {
	n := c.read()
	if n > uint64(len(c.buf)) {
		c.fail()
		return 0
	}
	return int(n)
}

func slice[T any](c *Coder, items *[]T, code func(*Coder, *T)) {
	n := len(*items)
	if c.reading {
		n = c.count()
	} else {
		c.write(uint64(n))
	}
	for i := 0; i < n && c.err == nil; i++ {
		if c.reading {
			*items = append(*items, *new(T))
		}
		code(c, &(*items)[i])
	}
}

func optional[T any](c *Coder, item **T, code func(*Coder, *T)) {
	present := *item != nil
	if c.Bool(&present); !present {
		return
	}
	if c.reading {
		*item = new(T)
	}
	code(c, *item)
}

// Version codes [Version], and reports whether the input is of it.
func (c *Coder) Version() (found int, ok bool) {
	found = Version
	if Int(c, &found); found != Version {
		c.fail()
	}
	return found, c.err == nil
}

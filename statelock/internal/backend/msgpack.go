package backend

import (
	"encoding/json"
	"fmt"
	"math"
)

// maxDepth is far beyond the nesting of any variable.
const maxDepth = 100

// decodeMsgpack turns a MessagePack value, as a saved plan holds them, into JSON.
func decodeMsgpack(data []byte) (json.RawMessage, bool) {
	d := decoder{rest: data}
	d.value(0)
	return d.json, !d.failed && json.Valid(d.json)
}

type decoder struct {
	rest, json []byte
	failed     bool
}

// value fails on an extension, which stands for a value that is not yet known.
func (d *decoder) value(depth int) {
	switch code := d.number(1); {
	case d.failed || depth > maxDepth:
		d.failed = true
	case code <= 0x7f || code >= 0xe0:
		d.json = fmt.Append(d.json, int8(code))
	case code <= 0x8f:
		d.sequence("{}", 2*(code&0x0f), depth)
	case code <= 0x9f:
		d.sequence("[]", code&0x0f, depth)
	case code <= 0xbf:
		d.text(code & 0x1f)
	case code == 0xc0:
		d.json = append(d.json, "null"...)
	case code == 0xc2 || code == 0xc3:
		d.json = fmt.Append(d.json, code == 0xc3)
	case code >= 0xc4 && code <= 0xc6:
		d.text(d.number(1 << (code - 0xc4)))
	case code == 0xca:
		d.json = fmt.Append(d.json, math.Float32frombits(uint32(d.number(4))))
	case code == 0xcb:
		d.json = fmt.Append(d.json, math.Float64frombits(d.number(8)))
	case code >= 0xcc && code <= 0xcf:
		d.json = fmt.Append(d.json, d.number(1<<(code-0xcc)))
	case code >= 0xd0 && code <= 0xd3:
		size := uint64(1) << (code - 0xd0)
		unused := 64 - 8*size
		d.json = fmt.Append(d.json, int64(d.number(size)<<unused)>>unused)
	case code >= 0xd9 && code <= 0xdb:
		d.text(d.number(1 << (code - 0xd9)))
	case code == 0xdc || code == 0xdd:
		d.sequence("[]", d.number(2<<(code-0xdc)), depth)
	case code == 0xde || code == 0xdf:
		d.sequence("{}", 2*d.number(2<<(code-0xde)), depth)
	default:
		d.failed = true
	}
}

// sequence reads the elements of a list, or the names and values of an object.
func (d *decoder) sequence(brackets string, count uint64, depth int) {
	d.json = append(d.json, brackets[0])
	for i := uint64(0); i < count && !d.failed; i++ {
		if brackets == "{}" && i%2 == 1 {
			d.json = append(d.json, ':')
		} else if i > 0 {
			d.json = append(d.json, ',')
		}
		d.value(depth + 1)
	}
	d.json = append(d.json, brackets[1])
}

func (d *decoder) text(size uint64) { d.json = append(d.json, quote(string(d.take(size)))...) }

func (d *decoder) number(size uint64) (number uint64) {
	for _, b := range d.take(size) {
		number = number<<8 | uint64(b)
	}
	return number
}

func (d *decoder) take(size uint64) (taken []byte) {
	if d.failed = d.failed || size > uint64(len(d.rest)); !d.failed {
		taken, d.rest = d.rest[:size], d.rest[size:]
	}
	return taken
}

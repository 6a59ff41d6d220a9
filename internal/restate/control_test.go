package restate

import (
	"bytes"
	"testing"
)

func FuzzAMessageKeepsItsFields(f *testing.F) {
	f.Add(uint64(4), []byte("{node: 2}"))
	f.Add(uint64(1<<63), []byte{0x0a, 0xff})
	f.Fuzz(func(t *testing.T, number uint64, data []byte) {
		written := message{}.nested(3, data).number(2, number)
		if written.numberAt(2) != number || !bytes.Equal(written.nestedAt(3), data) || written.nestedAt(2) != nil || written.numberAt(1) != 0 {
			t.Errorf("%x does not read back", written)
		}
		// A server's reply can be anything.
		if inner := message(data).nestedAt(1); !bytes.Contains(data, inner) {
			t.Errorf("%x holds no %x", data, inner)
		}
	})
}

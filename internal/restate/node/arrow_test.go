package node

import (
	"encoding/binary"
	"slices"
	"testing"

	flatbuffers "github.com/google/flatbuffers/go"
)

// arrowStream is one batch that holds "ab" and "c".
func arrowStream() []byte {
	body := []byte{0, 0, 0, 0, 2, 0, 0, 0, 3, 0, 0, 0, 'a', 'b', 'c'}
	b := flatbuffers.NewBuilder(0)
	b.StartVector(16, 3, 8)
	for _, word := range slices.Backward([]int64{0, 0, 0, 12, 12, 3}) {
		b.PrependInt64(word)
	}
	buffers := b.EndVector(3)
	b.StartObject(3)
	b.PrependInt64Slot(0, 2, 0)
	b.PrependUOffsetTSlot(2, buffers, 0)
	batch := b.EndObject()
	b.StartObject(4)
	b.PrependByteSlot(1, 3, 0)
	b.PrependUOffsetTSlot(2, batch, 0)
	b.PrependInt64Slot(3, int64(len(body)), 0)
	b.Finish(b.EndObject())
	frame := func(metadata []byte) []byte {
		return append(binary.LittleEndian.AppendUint32([]byte{255, 255, 255, 255}, uint32(len(metadata))), metadata...)
	}
	return slices.Concat(frame(b.FinishedBytes()), body, frame(nil))
}

func TestAStreamThatIsCutOffIsNoAnswer(t *testing.T) {
	stream := arrowStream()
	if values, err := decodeColumn(stream); err != nil || !slices.Equal(values, []string{"ab", "c"}) {
		t.Fatalf("got %q and %v", values, err)
	}
	for length := range stream {
		if values, err := decodeColumn(stream[:length]); err == nil {
			t.Errorf("the first %d bytes give %q", length, values)
		}
	}
}

func FuzzDecodeColumn(f *testing.F) {
	f.Add(arrowStream())
	f.Fuzz(func(t *testing.T, stream []byte) {
		if values, err := decodeColumn(stream); (err != nil && values != nil) || len(values) > len(stream) {
			t.Errorf("got %d values and %v", len(values), err)
		}
	})
}

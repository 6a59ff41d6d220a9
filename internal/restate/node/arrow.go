package node

import (
	"encoding/binary"
	"errors"

	flatbuffers "github.com/google/flatbuffers/go"
)

var errNoArrow = errors.New("the reply is cut off, or no Arrow stream of one column of text")

// decodeColumn reads an Arrow stream of one Utf8 column without nulls. Arrow's own library would add
// 10 MiB to the memory of every operator, whether or not it has a cluster to ask.
func decodeColumn(stream []byte) (values []string, err error) {
	// flatbuffers, like the slicing here, panics on an offset that is out of range.
	defer func() {
		if recover() != nil {
			values, err = nil, errNoArrow
		}
	}()
	const (
		// continuation starts each message of a stream.
		continuation = 0xFFFFFFFF
		// recordBatch is the header type of a message that holds rows.
		recordBatch = 3

		// These are the vtable offsets of fields in the flatbuffers table Message.
		headerType = 6
		header     = 8
		bodyLength = 10

		// These are the vtable offsets of fields in the flatbuffers table RecordBatch.
		rows        = 4
		buffers     = 8
		compression = 10
	)
	word := binary.LittleEndian.Uint32
	// Without spare capacity, slicing past the end panics instead of reading stale bytes.
	stream = stream[:len(stream):len(stream)]
	for word(stream) == continuation {
		size := word(stream[4:])
		if size == 0 {
			return values, nil
		}
		metadata := stream[8:][:size]
		envelope := flatbuffers.Table{Bytes: metadata, Pos: flatbuffers.GetUOffsetT(metadata)}
		body := stream[8:][size:][:envelope.GetInt64Slot(bodyLength, 0)]
		stream = stream[8:][size:][len(body):]
		if envelope.GetByteSlot(headerType, 0) != recordBatch {
			continue
		}

		var batch flatbuffers.Table
		envelope.Union(&batch, flatbuffers.UOffsetT(envelope.Offset(header)))
		list := flatbuffers.UOffsetT(batch.Offset(buffers))
		if batch.Offset(compression) != 0 || batch.VectorLen(list) != 3 {
			break
		}
		buffer := func(index flatbuffers.UOffsetT) []byte {
			at := batch.Vector(list) + 16*index
			return body[batch.GetInt64(at):][:batch.GetInt64(at+8)]
		}
		offsets, text := buffer(1), buffer(2)
		for i := range batch.GetInt64Slot(rows, 0) {
			values = append(values, string(text[word(offsets[4*i:]):word(offsets[4*i+4:])]))
		}
	}
	return nil, errNoArrow
}

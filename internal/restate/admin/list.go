package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// list reads a resource whose reply is like {"services": [...]}, one item at a time. Restate repeats each handler's
// schema there, so the whole can be many times larger than what is kept of it.
func list[Item any](ctx context.Context, c Client, resource string, visit func(Item)) error {
	found := false
	read := func(reply *stream) error {
		if err := expect(reply, '{'); err != nil {
			return err
		}
		for reply.More() {
			key, err := reply.Token()
			if err == nil && key == resource {
				found, err = true, readItems(reply, visit)
			} else if err == nil {
				err = reply.Decode(new(json.RawMessage))
			}
			if err != nil {
				return err
			}
		}
		return expect(reply, '}')
	}
	err := c.call(ctx, request{method: http.MethodGet, resource: resource, timeout: readTimeout, read: read}, nil)
	if err == nil && !found {
		return notRestate("Reading the routing")
	}
	return err
}

func readItems[Item any](reply *stream, visit func(Item)) error {
	if err := expect(reply, '['); err != nil {
		return err
	}
	for reply.More() {
		var item Item
		reply.item.N = replyLimit
		if err := reply.Decode(&item); err != nil {
			return err
		}
		visit(item)
	}
	return expect(reply, ']')
}

func expect(reply *stream, delimiter json.Delim) error {
	token, err := reply.Token()
	if err == nil && token != delimiter {
		return errUnreadable
	}
	return err
}

// stream is a reply that is decoded as it arrives.
type stream struct {
	*json.Decoder
	item *io.LimitedReader
}

// readStream gives the same errors as reading a whole reply does. Those of the decoder could quote the reply.
func readStream(body io.Reader, read func(*stream) error) error {
	whole := &io.LimitedReader{R: body, N: listLimit}
	item := &io.LimitedReader{R: whole, N: replyLimit}
	err := read(&stream{Decoder: json.NewDecoder(item), item: item})
	_, isMalformed := errors.AsType[*json.SyntaxError](err)
	_, isMistyped := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case err == nil:
		// Reading to the end lets the connection be used again.
		_, err = io.Copy(io.Discard, item)
	case whole.N == 0 || item.N == 0:
		return fmt.Errorf("the reply is larger than %d MiB, or than %d MiB for one item", listLimit>>20, replyLimit>>20)
	case isMalformed, isMistyped, errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return errUnreadable
	}
	return err
}

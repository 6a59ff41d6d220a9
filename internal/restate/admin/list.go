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
	read := func(reply *json.Decoder) error {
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

func readItems[Item any](reply *json.Decoder, visit func(Item)) error {
	if err := expect(reply, '['); err != nil {
		return err
	}
	for reply.More() {
		var item Item
		if err := reply.Decode(&item); err != nil {
			return err
		}
		visit(item)
	}
	return expect(reply, ']')
}

func expect(reply *json.Decoder, delimiter json.Delim) error {
	token, err := reply.Token()
	if err == nil && token != delimiter {
		return errUnreadable
	}
	return err
}

// readStream gives the same errors as reading a whole reply does. Those of the decoder could quote the reply.
func readStream(body io.Reader, read func(*json.Decoder) error) error {
	limited := &io.LimitedReader{R: body, N: listLimit}
	err := read(json.NewDecoder(limited))
	switch {
	case err == nil:
		// Reading to the end lets the connection be used again.
		_, err = io.Copy(io.Discard, limited)
		return err
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		return err
	case limited.N == 0:
		return fmt.Errorf("the reply is larger than %d MiB", listLimit>>20)
	}
	return errUnreadable
}

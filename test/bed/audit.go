//go:build linux

package bed

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
)

// Request is one request of the operator to the API server.
type Request struct {
	Verb, Stage      string
	RequestURI       string
	ImpersonatedUser struct{ Username string }
	ObjectRef        struct{ Resource, Subresource, Namespace, Name string }
}

// IsDryRun reports whether the request could change nothing, although its verb could.
func (r Request) IsDryRun() bool { return strings.Contains(r.RequestURI, "dryRun=") }

// IsWrite reports whether the request could change something.
func (r Request) IsWrite() bool {
	return slices.Contains([]string{"create", "update", "patch", "delete", "deletecollection"}, r.Verb) && !r.IsDryRun()
}

// Requests returns the operator's requests so far, from the audit log, without watches and leases.
func (b *Bed) Requests() ([]Request, error) {
	all, err := b.audited()
	return slices.DeleteFunc(all, func(r Request) bool { return r.Verb == "watch" || r.ObjectRef.Resource == "leases" }), err
}

// OpenWatches counts the operator's watches on a resource.
func (b *Bed) OpenWatches(resource string) (open int, err error) {
	all, err := b.audited()
	for _, request := range all {
		if request.Verb == "watch" && request.ObjectRef.Resource == resource {
			open += map[string]int{"ResponseStarted": 1, "ResponseComplete": -1}[request.Stage]
		}
	}
	return open, err
}

func (b *Bed) audited() ([]Request, error) {
	file, err := os.Open(b.file("audit.log"))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var requests []Request
	for lines := bufio.NewReader(file); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return requests, nil
		}
		var request Request
		if err := errors.Join(err, json.Unmarshal(line, &request)); err != nil {
			return nil, err
		}
		requests = append(requests, request)
	}
}

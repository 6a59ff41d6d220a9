package node

import (
	"encoding/hex"
	"errors"
	"net"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/restate-gitops/restate-operator/internal/restate"
)

// wireServer sees only bytes, so that the field numbers are checked against something other than our own .proto.
type wireServer struct {
	// replies are in hex, by method.
	replies map[string]string
	refusal error

	mu       sync.Mutex
	requests []string
}

func (s *wireServer) handle(_ any, stream grpc.ServerStream) error {
	var request, reply emptypb.Empty
	if err := stream.RecvMsg(&request); err != nil {
		return err
	}
	method, _ := grpc.MethodFromServerStream(stream)
	s.mu.Lock()
	s.requests = append(s.requests, strings.TrimSpace(path.Base(method)+" "+hex.EncodeToString(request.ProtoReflect().GetUnknown())))
	s.mu.Unlock()
	if s.refusal != nil {
		return s.refusal
	}
	data, err := hex.DecodeString(s.replies[path.Base(method)])
	reply.ProtoReflect().SetUnknown(data)
	return errors.Join(err, stream.SendMsg(&reply))
}

func (s *wireServer) start(t *testing.T) Client {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer(grpc.UnknownServiceHandler(s.handle))
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return Dial(listener.Addr().String(), nil)
}

// field spells a length-delimited field in hex.
func field(number byte, content string) string {
	return hex.EncodeToString([]byte{number<<3 | 2, byte(len(content) / 2)}) + content
}

func hexOf(text string) string { return hex.EncodeToString([]byte(text)) }

func TestWhatEachCallSends(t *testing.T) {
	one, two := field(1, hexOf("{node: 1}")), field(1, hexOf("{node: 2}"))
	// Our .proto lacks field 3 of the logs' configuration, and field 9 of the cluster's.
	configuration := func(copies string) string {
		logs := field(1, hexOf("replicated")) + field(2, copies) + "1805"
		return field(1, "0818"+field(2, copies)+field(3, logs)+"4801")
	}
	for name, test := range map[string]struct {
		call    func(Client) error
		replies map[string]string
		want    []string
	}{
		"provisioning leaves what is not set to the node": {
			call: func(c Client) error { return c.Provision(t.Context(), 0, 0) },
			want: []string{"ProvisionCluster"},
		},
		"provisioning sets both replications": {
			call: func(c Client) error { return c.Provision(t.Context(), 24, 2) },
			want: []string{"ProvisionCluster 1018" + field(3, two) + field(5, two)},
		},
		"a new replication keeps the rest of the configuration": {
			call:    func(c Client) error { return c.Replicate(t.Context(), restate.Replication{Nodes: 2}) },
			replies: map[string]string{"GetClusterConfiguration": configuration(one)},
			want:    []string{"GetClusterConfiguration", "SetClusterConfiguration " + configuration(two)},
		},
		"a log is trimmed as far as its snapshot reaches": {
			call:    func(c Client) error { return c.SnapshotAndTrim(t.Context(), 3) },
			replies: map[string]string{"CreatePartitionSnapshot": "1004182a"},
			want:    []string{"CreatePartitionSnapshot 0803", "TrimLog 0804102a"},
		},
		"a log is extended": {
			call: func(c Client) error { return c.ExtendLog(t.Context(), 7) },
			want: []string{"SealAndExtendChain 0807"},
		},
		"a node leaves the metadata cluster": {
			call: func(c Client) error { return c.RemoveMetadataMember(t.Context(), 3) },
			want: []string{"RemoveNode 0803"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			server := &wireServer{replies: test.replies}
			if err := test.call(server.start(t)); err != nil {
				t.Fatal(err)
			}
			server.mu.Lock()
			defer server.mu.Unlock()
			if !slices.Equal(server.requests, test.want) {
				t.Errorf("got  %q\nwant %q", server.requests, test.want)
			}
		})
	}
}

func TestWhatARefusalMeans(t *testing.T) {
	provision := func(code codes.Code) error {
		return (&wireServer{refusal: status.Error(code, "no")}).start(t).Provision(t.Context(), 0, 0)
	}
	if err := provision(codes.AlreadyExists); err != nil {
		t.Errorf("a cluster that exists already gives the error %v", err)
	}
	if err := provision(codes.Unimplemented); !errors.Is(err, restate.ErrUnsupported) {
		t.Errorf("a server that lacks the call gives the error %v", err)
	}
	if err := provision(codes.Unavailable); err == nil || errors.Is(err, restate.ErrUnsupported) {
		t.Errorf("a server that is busy gives the error %v", err)
	}
}

//go:build linux

package bed

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/restate-gitops/restate-operator/test/netpolicy"
)

// firewall drops packets as they enter the bridge, which only those of pods do. Its rules never change. They
// look each packet up in two sets, so that a change of the policies is only a change of elements.
//
// It judges the first packet of a TCP connection, and every UDP packet. So a connection outlasts the policy that
// allowed it, as it does with most network plugins.
type firewall struct {
	connection *nftables.Conn
	// blocked has pairs of addresses. opened has the ports at which such a pair may connect all the same.
	blocked, opened *nftables.Set
	current         map[*nftables.Set]sets.Set[string]
}

// verdicts is the content of the firewall's two sets.
type verdicts struct{ blocked, opened sets.Set[string] }

// restrict lets one address connect to another at the given ports only.
func (v verdicts) restrict(from, to netip.Addr, ports []netpolicy.Port) {
	pair := slices.Concat(from.AsSlice(), to.AsSlice())
	v.blocked.Insert(string(pair))
	protocols := map[corev1.Protocol]byte{corev1.ProtocolTCP: unix.IPPROTO_TCP, corev1.ProtocolUDP: unix.IPPROTO_UDP}
	for _, port := range ports {
		// Each part of a key is padded to four bytes.
		number := binary.BigEndian.AppendUint16(nil, uint16(port.Number))
		v.opened.Insert(string(slices.Concat(pair, []byte{protocols[port.Protocol], 0, 0, 0}, number, []byte{0, 0})))
	}
}

func newFirewall() (*firewall, error) {
	// A lasting connection is faster, since closing one waits for the kernel.
	connection, err := nftables.New(nftables.AsLasting())
	if err != nil {
		return nil, err
	}
	table := connection.AddTable(&nftables.Table{Name: "policies", Family: nftables.TableFamilyBridge})
	newSet := func(name string, parts ...nftables.SetDatatype) *nftables.Set {
		return &nftables.Set{Table: table, Name: name, KeyType: nftables.MustConcatSetType(parts...)}
	}
	f := &firewall{
		connection: connection, current: map[*nftables.Set]sets.Set[string]{},
		blocked: newSet("blocked", nftables.TypeIPAddr, nftables.TypeIPAddr),
		opened:  newSet("opened", nftables.TypeIPAddr, nftables.TypeIPAddr, nftables.TypeInetProto, nftables.TypeInetService),
	}
	if err := errors.Join(connection.AddSet(f.blocked, nil), connection.AddSet(f.opened, nil)); err != nil {
		return nil, err
	}
	chain := connection.AddChain(&nftables.Chain{
		Table: table, Name: "pods", Type: nftables.ChainTypeFilter,
		Hooknum: nftables.ChainHookPrerouting, Priority: nftables.ChainPriorityFilter,
	})
	for _, match := range [][]expr.Any{isFirstTCPPacket(), hasProtocol(unix.IPPROTO_UDP)} {
		connection.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: append(match, f.dropIfBlocked()...)})
	}
	return f, connection.Flush()
}

func hasProtocol(protocol byte) []expr.Any {
	return []expr.Any{
		&expr.Meta{Key: expr.MetaKeyPROTOCOL, Register: 1},
		&expr.Cmp{Register: 1, Data: binary.BigEndian.AppendUint16(nil, unix.ETH_P_IP)},
		&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1},
		&expr.Cmp{Register: 1, Data: []byte{protocol}},
	}
}

func isFirstTCPPacket() []expr.Any {
	const flagsOffset, syn, ack = 13, 0x02, 0x10
	return append(hasProtocol(unix.IPPROTO_TCP),
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Offset: flagsOffset, Len: 1},
		&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: 1, Mask: []byte{syn | ack}, Xor: []byte{0}},
		&expr.Cmp{Register: 1, Data: []byte{syn}})
}

// dropIfBlocked loads the longer key into consecutive registers. The shorter key is its beginning.
func (f *firewall) dropIfBlocked() []expr.Any {
	const addressesOffset, portOffset = 12, 2
	return []expr.Any{
		&expr.Payload{DestRegister: unix.NFT_REG32_00, Base: expr.PayloadBaseNetworkHeader, Offset: addressesOffset, Len: 8},
		&expr.Meta{Register: unix.NFT_REG32_02, Key: expr.MetaKeyL4PROTO},
		&expr.Payload{DestRegister: unix.NFT_REG32_03, Base: expr.PayloadBaseTransportHeader, Offset: portOffset, Len: 2},
		&expr.Lookup{SourceRegister: unix.NFT_REG32_00, SetName: f.blocked.Name, SetID: f.blocked.ID},
		&expr.Lookup{SourceRegister: unix.NFT_REG32_00, SetName: f.opened.Name, SetID: f.opened.ID, Invert: true},
		&expr.Verdict{Kind: expr.VerdictDrop},
	}
}

// set changes the sets in an order that never drops what both the old and the new verdicts allow.
func (f *firewall) set(next verdicts) error {
	blocked, opened := f.current[f.blocked], f.current[f.opened]
	f.current[f.blocked], f.current[f.opened] = next.blocked, next.opened
	return errors.Join(
		f.change(f.connection.SetAddElements, f.opened, next.opened.Difference(opened)),
		f.change(f.connection.SetAddElements, f.blocked, next.blocked.Difference(blocked)),
		f.change(f.connection.SetDeleteElements, f.blocked, blocked.Difference(next.blocked)),
		f.change(f.connection.SetDeleteElements, f.opened, opened.Difference(next.opened)),
	)
}

func (f *firewall) change(edit func(*nftables.Set, []nftables.SetElement) error, set *nftables.Set, keys sets.Set[string]) error {
	// The elements of one netlink message must fit into 64 KiB.
	for batch := range slices.Chunk(keys.UnsortedList(), 1000) {
		var elements []nftables.SetElement
		for _, key := range batch {
			elements = append(elements, nftables.SetElement{Key: []byte(key)})
		}
		if err := errors.Join(edit(set, elements), f.connection.Flush()); err != nil {
			return err
		}
	}
	return nil
}

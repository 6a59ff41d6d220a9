//go:build linux

package bed

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"github.com/restate-gitops/restate-operator/test/netpolicy"
)

const (
	// NodeAddress is where pods reach a server that a test runs.
	NodeAddress   = "10.244.0.1"
	serviceRange  = "10.96.0.0/16"
	apiServerPort = "6443"
	bridgeName    = "pods"
	clusterDNS    = "cluster.local"
)

var podMask = net.CIDRMask(16, 32)

func (b *Bed) startNetwork() error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	// It makes ps show the bed's processes. Some containers forbid it, and nothing depends on it.
	_ = unix.Mount("proc", "/proc", "proc", 0, "")

	loopback, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	_, services, _ := net.ParseCIDR(serviceRange)
	// A bridge without an address of its own changes it as pods come and go.
	bridge := &netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: bridgeName, HardwareAddr: net.HardwareAddr{2, 0, 0, 0, 0, 1}}}
	return errors.Join(
		netlink.LinkSetUp(loopback),
		netlink.LinkAdd(bridge),
		netlink.AddrAdd(bridge, &netlink.Addr{IPNet: &net.IPNet{IP: net.ParseIP(NodeAddress), Mask: podMask}}),
		netlink.LinkSetUp(bridge),
		routeLoopback(bridgeName),
		// Every Service address is local, so that a proxy can listen on it.
		netlink.RouteAdd(&netlink.Route{
			LinkIndex: loopback.Attrs().Index, Dst: services, Type: unix.RTN_LOCAL, Scope: netlink.SCOPE_HOST, Table: unix.RT_TABLE_LOCAL,
		}),
		b.cover("/etc/resolv.conf", resolvConf("default", nil)),
		b.cover("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n"),
	)
}

// cover replaces a file of the machine, for the bed alone.
func (b *Bed) cover(path, content string) error {
	if _, err := os.Stat(path); errors.Is(err, os.ErrNotExist) {
		return nil
	}
	replacement := b.file(filepath.Base(path))
	return errors.Join(os.WriteFile(replacement, []byte(content), 0o644), unix.Mount(replacement, path, "", unix.MS_BIND, ""))
}

// AddOutsideAddress gives the bed an address that belongs to no pod and no node, for a test's server. Unlike
// NodeAddress, a pod reaches it only as far as NetworkPolicies allow.
func (b *Bed) AddOutsideAddress(ctx context.Context, address string) error {
	host := netpolicy.Host(address)
	b.enforce(ctx, func(e *enforcer) { e.others[host.Address] = host })
	bridge, err := netlink.LinkByName(bridgeName)
	if err != nil {
		return err
	}
	return netlink.AddrReplace(bridge, &netlink.Addr{IPNet: netlink.NewIPNet(host.Address.AsSlice())})
}

// newPodNetwork makes a network namespace on the bridge. It lasts while the file is open or a process uses it.
func (b *Bed) newPodNetwork() (*os.File, netip.Addr, error) {
	b.mu.Lock()
	b.addresses++
	number := b.addresses + 1
	b.mu.Unlock()
	address := netip.AddrFrom4([4]byte{10, 244, byte(number >> 8), byte(number)})

	namespace, err := newNetworkNamespace()
	if err != nil {
		return nil, address, err
	}
	file := os.NewFile(uintptr(namespace), "network")
	if err := connect(namespace, fmt.Sprintf("pod%d", number), address.AsSlice()); err != nil {
		return nil, address, errors.Join(err, file.Close())
	}
	return file, address, nil
}

func newNetworkNamespace() (namespace netns.NsHandle, err error) {
	err = excursion(func() (err error) {
		if err = unix.Unshare(unix.CLONE_NEWNET); err == nil {
			namespace, err = netns.GetFromPath("/proc/thread-self/ns/net")
		}
		return err
	})
	return namespace, err
}

// excursion runs a function that changes its thread's network namespace, and brings the thread back.
func excursion(away func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := netns.GetFromPath("/proc/thread-self/ns/net")
	if err != nil {
		return err
	}
	defer home.Close()
	return errors.Join(away(), netns.Set(home))
}

// within runs a function in a pod's network. A process that it starts stays there.
func within(network *os.File, run func() error) error {
	return excursion(func() error {
		if err := netns.Set(netns.NsHandle(network.Fd())); err != nil {
			return err
		}
		return run()
	})
}

// routeLoopback lets packets for 127.0.0.1 cross a link. The setting belongs to the caller's network namespace.
func routeLoopback(link string) error {
	return os.WriteFile(filepath.Join("/proc/sys/net/ipv4/conf", link, "route_localnet"), []byte("1"), 0)
}

// shareLoopback makes 127.0.0.1 mean the bed's own loopback address, where the API server and tests listen. Call it
// within a pod's network.
func shareLoopback() error {
	loopback, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	own := &netlink.Addr{IPNet: &net.IPNet{IP: net.IPv4(127, 0, 0, 1), Mask: net.CIDRMask(8, 32)}}
	return errors.Join(netlink.AddrDel(loopback, own), routeLoopback("eth0"))
}

// offerAPIServer serves the API server on a pod's own loopback address, which its certificate names.
func (b *Bed) offerAPIServer(network *os.File) (listener net.Listener, err error) {
	err = within(network, func() (err error) {
		listener, err = net.Listen("tcp", "127.0.0.1:"+apiServerPort)
		return err
	})
	if err == nil {
		go accept(listener, func(from net.Conn) { relay(from, b.control.ControlPlane.APIServer.HostPort()) })
	}
	return listener, err
}

func connect(namespace netns.NsHandle, name string, address net.IP) error {
	bridge, err := netlink.LinkByName(bridgeName)
	if err != nil {
		return err
	}
	attributes := netlink.NewLinkAttrs()
	attributes.Name, attributes.MasterIndex, attributes.Flags = name, bridge.Attrs().Index, net.FlagUp
	pair := netlink.NewVeth(attributes)
	pair.PeerName, pair.PeerNamespace = "eth0", netlink.NsFd(namespace)
	if err := netlink.LinkAdd(pair); err != nil {
		return err
	}
	inside, err := netlink.NewHandleAt(namespace, unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer inside.Close()
	loopback, loopbackErr := inside.LinkByName("lo")
	link, linkErr := inside.LinkByName("eth0")
	if err := errors.Join(loopbackErr, linkErr); err != nil {
		return err
	}
	return errors.Join(
		inside.LinkSetUp(loopback),
		inside.AddrAdd(link, &netlink.Addr{IPNet: &net.IPNet{IP: address, Mask: podMask}}),
		inside.LinkSetUp(link),
		inside.RouteAdd(&netlink.Route{LinkIndex: link.Attrs().Index, Gw: net.ParseIP(NodeAddress)}),
	)
}

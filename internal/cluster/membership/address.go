package membership

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
)

// SplitAddress checks that address is host:port.
func SplitAddress(address string) (host string, port uint16, err error) {
	host, digits, err := net.SplitHostPort(address)
	if err != nil {
		return "", 0, fmt.Errorf("address %q is not host:port", address)
	}
	number, err := strconv.ParseUint(digits, 10, 16)
	if err != nil {
		return "", 0, fmt.Errorf("address %q needs a port from 0 to 65535", address)
	}
	return host, uint16(number), nil
}

// Resolve returns what host:port stands for, IPv4 first. No host means every
// interface.
func Resolve(ctx context.Context, address string) ([]netip.AddrPort, error) {
	host, port, err := SplitAddress(address)
	if err != nil {
		return nil, err
	}
	if host == "" {
		return []netip.AddrPort{netip.AddrPortFrom(netip.IPv4Unspecified(), port)}, nil
	}
	ips, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	var all []netip.AddrPort
	for _, ip := range ips {
		all = append(all, netip.AddrPortFrom(ip.Unmap(), port))
	}
	slices.SortFunc(all, netip.AddrPort.Compare)
	return all, err
}

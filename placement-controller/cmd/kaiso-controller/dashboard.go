package main

import (
	"fmt"
	"net"
)

// listenForDashboard returns nil without the flag, and else prints the dashboard's address.
func listenForDashboard(f flags) (net.Listener, error) {
	if f.dashboardListen == "" {
		return nil, nil
	}
	address, err := net.ResolveTCPAddr("tcp", f.dashboardListen)
	if err != nil {
		return nil, fmt.Errorf("--dashboard-listen must be HOST:PORT: %w", err)
	}
	if !address.IP.IsLoopback() && !f.secure() && !f.allowInsecureNetwork {
		return nil, fmt.Errorf("--dashboard-listen %s is not on loopback, and with no TLS anyone there could see the cluster: "+
			"use 127.0.0.1, turn on TLS, or add --allow-insecure-network", f.dashboardListen)
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w: choose another address with --dashboard-listen", err)
	}
	scheme := "http"
	if f.secure() {
		scheme = "https"
	}
	fmt.Printf("dashboard %s://%s/\n", scheme, listener.Addr())
	return listener, nil
}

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
	listener, err := f.bind("--dashboard-listen", f.dashboardListen)
	if err != nil {
		return nil, err
	}
	scheme := "http"
	if f.secure() {
		scheme = "https"
	}
	fmt.Printf("dashboard %s://%s/\n", scheme, listener.Addr())
	return listener, nil
}

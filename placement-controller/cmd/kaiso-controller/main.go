// Command kaiso-controller decides where a cluster's shards and files go, and serves the Admin API.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"kaiso.dev/kaiso/internal/certs"
	"kaiso.dev/kaiso/internal/etcdschema"
	"kaiso.dev/kaiso/internal/telemetry"
	"kaiso.dev/kaiso/internal/version"
	"kaiso.dev/kaiso/placement-controller/controller"
)

// Each collection walks all of the records, and slows the round that it meets. At twice Go's
// default there are half as many, and the heap stays within three times what is in use.
const gcPercent = 200

type flags struct {
	controller.Options
	listen, logFormat    string
	dashboardListen      string
	metricsListen        string
	tls                  certs.Files
	allowInsecureNetwork bool
}

func (f flags) secure() bool { return f.tls != certs.Files{} }

func main() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	var f flags
	command := &cobra.Command{
		Use:     "kaiso-controller --etcd HOST:PORT[,...]",
		Short:   "Decide where a Kaiso cluster's shards and files go",
		Version: version.String(),
		Args:    cobra.NoArgs, SilenceUsage: true, SilenceErrors: true,
		RunE: func(command *cobra.Command, _ []string) error { return run(command.Context(), f) },
	}
	set := command.Flags()
	set.StringSliceVar(&f.EtcdEndpoints, "etcd", nil, "members of etcd, as comma-separated `HOST:PORT`")
	set.StringVar(&f.listen, "listen", "127.0.0.1:7399", "`HOST:PORT` of the Admin API; port 0 picks one")
	set.StringVar(&f.Endpoint, "advertise", "", "`HOST:PORT` at which clients reach it (default: the address it listens on)")
	set.StringVar(&f.metricsListen, "metrics-listen", "", "`HOST:PORT` of /metrics, /healthz and /readyz, which are off without it; port 0 picks one")
	set.StringVar(&f.dashboardListen, "dashboard-listen", "", "`HOST:PORT` of the dashboard, which is off without it; port 0 picks one")
	set.StringVar(&f.tls.CA, "ca", "", "PEM `FILE` of the cluster's CA; with the next three, it turns on TLS and access control")
	set.StringVar(&f.tls.ClientCA, "client-ca", "", "PEM `FILE` of the clients' CA")
	set.StringVar(&f.tls.Cert, "cert", "", "PEM `FILE` of the controller's certificate")
	set.StringVar(&f.tls.Key, "key-file", "", "PEM `FILE` of its key")
	command.MarkFlagsRequiredTogether("ca", "client-ca", "cert", "key-file")
	set.BoolVar(&f.allowInsecureNetwork, "allow-insecure-network", false, "listen beyond loopback without TLS or access control")
	set.BoolVar(&f.CreateDefaultKeyspace, "create-default-keyspace", false, `create the keyspace "default" if there never was one`)
	set.Uint32Var(&f.DefaultReplicas, "default-replicas", 1, "replicas of that keyspace")
	set.DurationVar(&f.RepairAfter, "repair-after", 5*time.Minute, "replace a node's replicas once it has been down for this long")
	set.DurationVar(&f.ScrubEvery, "scrub-every", 7*24*time.Hour, "scrub each shard this often; 0 leaves that to requests and to reads that meet damage")
	set.DurationVar(&f.TrialPeriod, "scheme-trial", 0, "try a new scheme for this long before the next wave (default: 1s a node, from 3s to 2m)")
	set.DurationVar(&f.KeepHistory, "etcd-history", time.Minute, "compact etcd's history past this age; 0 leaves that to etcd")
	set.StringVar(&f.logFormat, "log-format", "text", "text or json")

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	err := command.ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "kaiso-controller:", err)
		os.Exit(2)
	}
}

func run(ctx context.Context, f flags) error {
	switch f.logFormat {
	case "text":
		f.Log = slog.New(slog.NewTextHandler(os.Stderr, nil))
	case "json":
		f.Log = slog.New(slog.NewJSONHandler(os.Stderr, nil))
	default:
		return fmt.Errorf("--log-format is %q: use text or json", f.logFormat)
	}
	f.Log = telemetry.WithTraceIDs(f.Log)
	if len(f.EtcdEndpoints) == 0 {
		return errors.New("--etcd is missing: give the HOST:PORT of etcd, or run `kaiso dev` for a local cluster")
	}
	for _, member := range f.EtcdEndpoints {
		if err := etcdschema.CheckScheme(member, f.secure()); err != nil {
			return fmt.Errorf("--etcd: %w", err)
		}
	}
	if f.KeepHistory != 0 && f.KeepHistory < time.Second {
		return fmt.Errorf("--etcd-history is %s: use at least 1s, or 0 to leave compaction to etcd", f.KeepHistory)
	}
	if f.DefaultReplicas < 1 || f.DefaultReplicas > 5 {
		return fmt.Errorf("--default-replicas is %d: give 1 to 5, and best an odd number", f.DefaultReplicas)
	}
	if f.TrialPeriod != 0 && (f.TrialPeriod < time.Second || f.TrialPeriod > 15*time.Minute) {
		return fmt.Errorf("--scheme-trial is %s: use 1s to 15m, or leave it out", f.TrialPeriod)
	}
	if f.ScrubEvery != 0 && f.ScrubEvery < time.Second {
		return fmt.Errorf("--scrub-every is %s: use at least 1s, or 0 for no schedule", f.ScrubEvery)
	}
	if f.RepairAfter < time.Second {
		return fmt.Errorf("--repair-after is %s: use at least 1s, and longer than a node takes to restart", f.RepairAfter)
	}
	listener, err := listen(f)
	if err != nil {
		return err
	}
	f.Endpoint = cmp.Or(f.Endpoint, listener.Addr().String())
	if host, _, _ := net.SplitHostPort(f.Endpoint); f.secure() {
		if f.Keyring, err = certs.OpenServer(f.tls, certs.Controller, host, f.Log); err != nil {
			return err
		}
	}
	if f.Dashboard, err = listenForDashboard(f); err != nil {
		return err
	}
	if f.Telemetry, err = startTelemetry(f); err != nil {
		return err
	}
	defer f.Telemetry.Close()
	context.AfterFunc(ctx, func() { f.Telemetry.SetReady(false) })
	fmt.Println("listening", listener.Addr())
	return controller.Run(ctx, listener, f.Options)
}

// bind listens where a flag says. Without TLS, that must be on loopback.
func (f flags) bind(flag, text string) (net.Listener, error) {
	address, err := net.ResolveTCPAddr("tcp", text)
	if err != nil {
		return nil, fmt.Errorf("%s must be HOST:PORT: %w", flag, err)
	}
	if !address.IP.IsLoopback() && !f.secure() && !f.allowInsecureNetwork {
		return nil, fmt.Errorf("%s %s is not on loopback, and the controller has no TLS: "+
			"use 127.0.0.1, give --ca, --client-ca, --cert and --key-file, or add --allow-insecure-network on a network that you trust", flag, text)
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w: choose another address with %s", err, flag)
	}
	return listener, nil
}

func listen(f flags) (net.Listener, error) {
	if _, _, err := net.SplitHostPort(f.Endpoint); f.Endpoint != "" && (err != nil || !utf8.ValidString(f.Endpoint)) {
		return nil, fmt.Errorf("--advertise is %q: give HOST:PORT", f.Endpoint)
	}
	listener, err := f.bind("--listen", f.listen)
	if err == nil && f.Endpoint == "" && listener.Addr().(*net.TCPAddr).IP.IsUnspecified() {
		listener.Close()
		return nil, fmt.Errorf("--listen %s is no address that a client could dial: add --advertise HOST:PORT", f.listen)
	}
	return listener, err
}

func startTelemetry(f flags) (_ *telemetry.Telemetry, err error) {
	options := telemetry.Options{Service: "kaiso-controller", Instance: f.Endpoint, Keyring: f.Keyring, Log: f.Log}
	if f.metricsListen != "" {
		if options.Listener, err = f.bind("--metrics-listen", f.metricsListen); err != nil {
			return nil, err
		}
	}
	return telemetry.Start(options)
}

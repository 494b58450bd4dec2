// Command kaiso-operator turns a namespace's Kaiso resources into pods and calls of the Admin API.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"kaiso.dev/kaiso/internal/version"
	"kaiso.dev/kaiso/operator/api/v1alpha1"
	"kaiso.dev/kaiso/operator/crds"
	"kaiso.dev/kaiso/operator/internal/agentconfig"
	"kaiso.dev/kaiso/operator/internal/controller"
	"kaiso.dev/kaiso/operator/internal/workload"
)

type flags struct {
	poll                        time.Duration
	metricsListen, healthListen string
}

func main() {
	var f flags
	command := &cobra.Command{
		Use:     "kaiso-operator",
		Short:   "Run the Kaiso clusters of the namespace POD_NAMESPACE",
		Version: version.String(),
		Args:    cobra.NoArgs, SilenceUsage: true, SilenceErrors: true,
		RunE: func(command *cobra.Command, _ []string) error { return run(command.Context(), f) },
	}
	set := command.Flags()
	set.DurationVar(&f.poll, "poll", 5*time.Second, "ask each cluster for its status this often")
	set.StringVar(&f.metricsListen, "metrics-listen", "", "`HOST:PORT` that serves /metrics (default: none)")
	set.StringVar(&f.healthListen, "health-listen", "", "`HOST:PORT` that serves /healthz and /readyz (default: none)")
	command.AddCommand(&cobra.Command{
		Use: "apply-crds DIR", Short: "Create or update the resource definitions in a folder", Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, arguments []string) error {
			return applyCRDs(command.Context(), arguments[0])
		},
	}, &cobra.Command{
		Use: "prepare-agent ZONE_FILE CONFIG_FILE", Short: "Write an agent's config, as its pod's init container", Args: cobra.ExactArgs(2), Hidden: true,
		RunE: func(command *cobra.Command, arguments []string) error {
			return agentconfig.Prepare(command.Context(), os.Getenv(workload.ConfigVariable), arguments[0], arguments[1])
		},
	})

	logger := logr.FromSlogHandler(slog.NewTextHandler(os.Stderr, nil))
	log.SetLogger(logger)
	klog.SetLogger(logger)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	err := command.ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "kaiso-operator:", err)
		os.Exit(2)
	}
}

func run(ctx context.Context, f flags) error {
	namespace := os.Getenv("POD_NAMESPACE")
	if namespace == "" {
		return errors.New("POD_NAMESPACE is not set: name the namespace to serve, or install the operator with its chart")
	}
	if f.poll < 100*time.Millisecond || f.poll > time.Minute {
		return fmt.Errorf("--poll is %s: use 100ms to 1m", f.poll)
	}
	cluster, err := config.GetConfig()
	if err = cmp.Or(err, v1alpha1.AddToScheme(scheme.Scheme)); err != nil {
		return err
	}
	m, err := manager.New(cluster, manager.Options{
		LeaderElection: true, LeaderElectionID: controller.Name, LeaderElectionNamespace: namespace, LeaderElectionReleaseOnCancel: true,
		Metrics: metrics.Options{BindAddress: cmp.Or(f.metricsListen, "0")}, HealthProbeBindAddress: f.healthListen,
		Cache: cache.Options{
			DefaultNamespaces: map[string]cache.Config{namespace: {}},
			ByObject:          map[client.Object]cache.ByObject{&corev1.Pod{}: {Label: labels.Set{workload.NameLabel: "kaiso"}.AsSelector()}},
		},
	})
	if err != nil {
		return err
	}
	if err := errors.Join(controller.Register(m, f.poll), m.AddHealthzCheck("ping", healthz.Ping), m.AddReadyzCheck("ping", healthz.Ping)); err != nil {
		return err
	}
	return m.Start(ctx)
}

func applyCRDs(ctx context.Context, dir string) error {
	cluster, err := config.GetConfig()
	if err != nil {
		return err
	}
	direct, err := client.New(cluster, client.Options{})
	if err != nil {
		return err
	}
	return crds.Apply(ctx, direct, dir)
}

package controller

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"kaiso.dev/kaiso/operator/api/v1alpha1"
	"kaiso.dev/kaiso/operator/internal/admin"
	"kaiso.dev/kaiso/operator/internal/plan"
	"kaiso.dev/kaiso/operator/internal/workload"
)

// +kubebuilder:rbac:namespace=system,groups=kaiso.dev,resources=kaisoclusters,verbs=get;list;watch
// +kubebuilder:rbac:namespace=system,groups=kaiso.dev,resources=kaisoclusters/status,verbs=patch
// +kubebuilder:rbac:namespace=system,groups="",resources=services,verbs=create;patch
// +kubebuilder:rbac:namespace=system,groups=apps,resources=statefulsets,verbs=create;patch
// +kubebuilder:rbac:namespace=system,groups=policy,resources=poddisruptionbudgets,verbs=create;patch

type clusterReconciler struct{ kube }

func (r clusterReconciler) register(m manager.Manager) error {
	return builder.ControllerManagedBy(m).
		For(&v1alpha1.KaisoCluster{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Owns(&corev1.Pod{}, builder.OnlyMetadata).
		WithOptions(controller.Options{MaxConcurrentReconciles: 4}).
		Complete(r)
}

func (r clusterReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	cluster := &v1alpha1.KaisoCluster{}
	if err := r.Get(ctx, request.NamespacedName, cluster); err != nil || cluster.DeletionTimestamp != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	before := cluster.DeepCopy()
	round := round{kube: r.kube, cluster: workload.Cluster{KaisoCluster: cluster}}
	if err := round.run(ctx); err != nil {
		round.decided.Progressing = plan.Verdict{Holds: true, Reason: v1alpha1.ReasonOperatorError, Message: err.Error()}
		r.warn(cluster, v1alpha1.ReasonOperatorError, err.Error())
		log.FromContext(ctx).Error(err, "a round failed")
	}
	round.publish()
	// An error would make the next round wait ever longer, and the disruption budget with it.
	if err := r.saveStatus(ctx, before, cluster); err != nil {
		log.FromContext(ctx).Error(err, "cannot write the status")
	}
	return reconcile.Result{RequeueAfter: r.poll}, nil
}

// round is one look at a cluster, and the steps that follow from it.
type round struct {
	kube
	cluster workload.Cluster
	// session is nil if no controller answers.
	session *admin.Session
	roster  storedRoster
	pods    map[string]*corev1.Pod
	decided plan.Plan
}

func (r *round) run(ctx context.Context) error {
	// Agents are looked after even if this fails, but not updated.
	updating, surroundings := r.applySurroundings(ctx)
	view, err := r.look(ctx)
	defer func() { r.session.Close() }()
	if err != nil {
		return errors.Join(surroundings, err)
	}
	view.ControllersUpdating = updating
	r.decided = plan.Decide(view)
	status := &r.cluster.Status
	status.Nodes, status.UpNodes, status.UpdatedNodes = int32(len(view.Roster.Members)), r.decided.UpNodes, r.decided.UpdatedNodes
	if err := r.apply(ctx, r.cluster.AgentBudget(r.decided.MinAvailable)); err != nil {
		return errors.Join(surroundings, err)
	}
	return errors.Join(surroundings, r.act(ctx, r.decided))
}

// applySurroundings makes all but the agents, and tells whether the controllers have yet to follow.
func (r *round) applySurroundings(ctx context.Context) (updating bool, _ error) {
	controllers := r.cluster.Controllers()
	faults := []error{r.issueCertificates(ctx), r.apply(ctx, r.cluster.ControllerBudget()), r.apply(ctx, controllers)}
	for _, service := range r.cluster.Services() {
		faults = append(faults, r.apply(ctx, service))
	}
	err := errors.Join(faults...)
	return err != nil || workload.Updating(controllers), err
}

// look reads the cluster, and stores the roster that follows from it.
func (r *round) look(ctx context.Context) (view plan.View, err error) {
	var pods corev1.PodList
	if err := r.List(ctx, &pods, client.InNamespace(r.cluster.Namespace), client.MatchingLabels(r.cluster.Select(workload.Agent))); err != nil {
		return view, err
	}
	if err := r.loadRoster(ctx); err != nil {
		return view, err
	}
	view = plan.View{
		Roster: r.roster.Roster, Pods: map[string]plan.Pod{}, Now: time.Now(), MinReady: time.Duration(r.cluster.Spec.MinReadySeconds) * time.Second,
	}
	r.pods = map[string]*corev1.Pod{}
	for _, pod := range pods.Items {
		r.pods[pod.Name], view.Pods[pod.Name] = &pod, workload.Observe(&pod, view.Now)
	}
	r.session.Close()
	if r.session, err = r.connect(ctx, r.cluster); err != nil {
		view.Silence = err.Error()
	} else {
		view.Status = r.session.Status
	}
	view.Roster = plan.Enrol(view, r.cluster.Name, r.cluster.Spec.Pools)
	for _, m := range view.Roster.Members {
		if pod, exists := view.Pods[m.Name]; exists {
			pod.Outdated = r.cluster.Node(view.Roster.Pool(m), m).Outdated(r.pods[m.Name])
			view.Pods[m.Name] = pod
		}
	}
	return view, r.saveRoster(ctx, view.Roster)
}

func (r *round) publish() {
	status, decided := &r.cluster.Status, r.decided
	if decided.Ready.Reason == "" {
		// The round failed before it saw the cluster.
		decided.Ready = plan.Verdict{Reason: decided.Progressing.Reason, Message: decided.Progressing.Message}
		decided.Disruptable = decided.Ready
	}
	status.Endpoint = r.cluster.Endpoint()
	r.report(r.cluster.KaisoCluster, &status.Observed, v1alpha1.ConditionReady, decided.Ready)
	r.report(r.cluster.KaisoCluster, &status.Observed, v1alpha1.ConditionProgressing, decided.Progressing)
	r.report(r.cluster.KaisoCluster, &status.Observed, v1alpha1.ConditionDisruptable, decided.Disruptable)
}

package controller

import (
	"context"
	"errors"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"kaiso.dev/kaiso/operator/api/v1alpha1"
	"kaiso.dev/kaiso/operator/internal/admin"
	"kaiso.dev/kaiso/operator/internal/plan"
	"kaiso.dev/kaiso/operator/internal/workload"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

// +kubebuilder:rbac:namespace=system,groups=kaiso.dev,resources=keyspaces,verbs=list;watch;patch
// +kubebuilder:rbac:namespace=system,groups=kaiso.dev,resources=tierpolicies,verbs=list;watch
// +kubebuilder:rbac:namespace=system,groups=kaiso.dev,resources=keyspaces/status;tierpolicies/status,verbs=patch

// dataFinalizer is on only those keyspaces whose data is to go with them.
const dataFinalizer = "kaiso.dev/delete-data"

// documentReconciler takes all of a namespace's keyspaces and policies at once, so that they share one status call.
type documentReconciler struct{ kube }

func (r documentReconciler) register(m manager.Manager) error {
	namespace := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, object client.Object) []reconcile.Request {
		return []reconcile.Request{{NamespacedName: key(object, "documents")}}
	})
	return builder.ControllerManagedBy(m).Named("documents").
		Watches(&v1alpha1.KaisoCluster{}, namespace).Watches(&v1alpha1.Keyspace{}, namespace).Watches(&v1alpha1.TierPolicy{}, namespace).
		WithEventFilter(predicate.Or[client.Object](predicate.GenerationChangedPredicate{}, predicate.AnnotationChangedPredicate{})).
		Complete(r)
}

func (r documentReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	var (
		clusters  v1alpha1.KaisoClusterList
		keyspaces v1alpha1.KeyspaceList
		policies  v1alpha1.TierPolicyList
	)
	here := client.InNamespace(request.Namespace)
	// The clusters come last. A resource that was made just after a second one must not be bound to the first.
	if err := errors.Join(r.List(ctx, &keyspaces, here), r.List(ctx, &policies, here), r.List(ctx, &clusters, here)); err != nil {
		return reconcile.Result{}, err
	}
	d := documents{kube: r.kube, clusters: clusters.Items, links: map[string]*link{}}
	for _, cluster := range clusters.Items {
		session, err := r.connect(ctx, workload.Cluster{KaisoCluster: &cluster})
		if err == nil {
			defer session.Close()
		}
		d.links[cluster.Name] = &link{Session: session, silence: err}
	}
	var faults []error
	for _, keyspace := range keyspaces.Items {
		faults = append(faults, d.keyspace(ctx, &keyspace))
	}
	for _, policy := range policies.Items {
		faults = append(faults, d.policy(ctx, &policy))
	}
	if err := errors.Join(append(faults, d.deleteOrphans(ctx))...); err != nil {
		log.FromContext(ctx).Error(err, "some keyspaces or policies must wait for the next round")
	}
	return reconcile.Result{RequeueAfter: r.poll}, nil
}

// documents is one round.
type documents struct {
	kube
	clusters []v1alpha1.KaisoCluster
	links    map[string]*link
}

// link is a session with one cluster, or the cause for which there is none.
type link struct {
	*admin.Session
	silence error
	// policies are the resources that belong to it.
	policies []string
}

func (d documents) keyspace(ctx context.Context, keyspace *v1alpha1.Keyspace) error {
	wipe := keyspace.Annotations[v1alpha1.DeletionPolicyAnnotation] == v1alpha1.DeletionPolicyDelete
	if keyspace.DeletionTimestamp != nil {
		if wipe && controllerutil.ContainsFinalizer(keyspace, dataFinalizer) {
			if err := d.deleteData(ctx, keyspace); err != nil {
				return err
			}
		}
		return d.finalize(ctx, keyspace, controllerutil.RemoveFinalizer)
	}
	edit := controllerutil.RemoveFinalizer
	if wipe {
		edit = controllerutil.AddFinalizer
	}
	if err := d.finalize(ctx, keyspace, edit); err != nil {
		return err
	}
	before := keyspace.DeepCopy()
	stored, verdict := d.store(ctx, keyspace, &keyspace.Status.Bound, func() (*kaisov1.Resource, error) { return plan.Keyspace(keyspace) })
	if stored != nil {
		verdict = plan.DescribeKeyspace(stored, keyspace)
	}
	d.report(keyspace, &keyspace.Status.Observed, v1alpha1.ConditionReady, verdict)
	return d.saveStatus(ctx, before, keyspace)
}

func (d documents) finalize(ctx context.Context, keyspace *v1alpha1.Keyspace, edit func(client.Object, string) bool) error {
	if before := keyspace.DeepCopy(); edit(keyspace, dataFinalizer) {
		return client.IgnoreNotFound(d.Patch(ctx, keyspace, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})))
	}
	return nil
}

// deleteData leaves the controller's grace period, in which `kaiso keyspace undelete` works.
func (d documents) deleteData(ctx context.Context, keyspace *v1alpha1.Keyspace) error {
	l := d.links[keyspace.Status.Cluster]
	if l == nil {
		return nil
	}
	if l.silence != nil {
		d.warn(keyspace, v1alpha1.ReasonControllerUnreachable, "the deletion waits: "+l.silence.Error())
		return l.silence
	}
	record := plan.FindKeyspace(l.Status, keyspace.Name)
	if record == nil {
		return nil
	}
	_, err := l.DeleteKeyspace(ctx, &kaisov1.DeleteKeyspaceRequest{KeyspaceId: record.Id})
	return err
}

func (d documents) policy(ctx context.Context, policy *v1alpha1.TierPolicy) error {
	before := policy.DeepCopy()
	stored, verdict := d.store(ctx, policy, &policy.Status.Bound, func() (*kaisov1.Resource, error) { return plan.TierPolicy(policy) })
	if stored != nil {
		verdict = plan.DescribePolicy(stored, policy)
	}
	if l := d.links[policy.Status.Cluster]; l != nil {
		l.policies = append(l.policies, policy.Name)
	}
	d.report(policy, &policy.Status.Observed, v1alpha1.ConditionReady, verdict)
	return d.saveStatus(ctx, before, policy)
}

// store applies a resource if its cluster has another form of it. It returns a status that has it, or else why not.
func (d documents) store(ctx context.Context, object client.Object, bound *v1alpha1.Bound, read func() (*kaisov1.Resource, error),
) (*kaisov1.GetStatusResponse, plan.Verdict) {
	cluster, refusal := bind(object, bound, d.clusters)
	if cluster == nil {
		return nil, refusal
	}
	wanted, err := read()
	if err != nil {
		return nil, plan.Verdict{Reason: v1alpha1.ReasonRefused, Message: err.Error()}
	}
	l := d.links[cluster.Name]
	if l.silence == nil && !plan.Stored(l.Status, wanted) {
		response, err := l.Apply(ctx, &kaisov1.ApplyRequest{Resources: []*kaisov1.Resource{wanted}})
		if code := status.Code(err); code == codes.InvalidArgument || code == codes.FailedPrecondition {
			return nil, plan.Verdict{Reason: v1alpha1.ReasonRefused, Message: admin.Explain(err)}
		}
		if l.silence = err; err == nil {
			d.note(object, "Applied", "stored in the cluster %s", cluster.Name)
			l.silence = l.Refresh(ctx)
		}
		if warnings := response.GetWarnings(); len(warnings) > 0 {
			d.warn(object, "AppliedWithWarning", strings.Join(warnings, "; "))
		}
	}
	switch {
	case l.silence != nil:
		return nil, plan.Verdict{Reason: v1alpha1.ReasonControllerUnreachable, Message: admin.Explain(l.silence)}
	case !plan.Stored(l.Status, wanted):
		return nil, plan.Verdict{Reason: v1alpha1.ReasonRefused, Message: "something else changes it too, such as `kaiso apply`"}
	}
	return l.Status, plan.Verdict{}
}

func (d documents) deleteOrphans(ctx context.Context) error {
	var faults []error
	for _, l := range d.links {
		if l.silence != nil {
			continue
		}
		for _, name := range plan.Orphans(l.Status, l.policies) {
			_, err := l.DeletePolicy(ctx, &kaisov1.DeletePolicyRequest{Name: name})
			faults = append(faults, err)
		}
	}
	return errors.Join(faults...)
}

package controller

import (
	"context"
	"errors"

	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"kaiso.dev/kaiso/operator/api/v1alpha1"
	"kaiso.dev/kaiso/operator/internal/plan"
	"kaiso.dev/kaiso/operator/internal/workload"
)

// +kubebuilder:rbac:namespace=system,groups=kaiso.dev,resources=backups,verbs=get;list;watch
// +kubebuilder:rbac:namespace=system,groups=kaiso.dev,resources=backups/status,verbs=patch
// +kubebuilder:rbac:namespace=system,groups=batch,resources=cronjobs,verbs=create;patch
// +kubebuilder:rbac:namespace=system,groups=batch,resources=jobs,verbs=list

type backupReconciler struct{ kube }

func (r backupReconciler) register(m manager.Manager) error {
	return builder.ControllerManagedBy(m).For(&v1alpha1.Backup{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).Complete(r)
}

func (r backupReconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	backup := &v1alpha1.Backup{}
	if err := r.Get(ctx, request.NamespacedName, backup); err != nil || backup.DeletionTimestamp != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	var (
		clusters v1alpha1.KaisoClusterList
		jobs     batchv1.JobList
	)
	here := client.InNamespace(backup.Namespace)
	if err := errors.Join(r.List(ctx, &clusters, here), r.List(ctx, &jobs, here, client.MatchingLabels{workload.BackupLabel: backup.Name})); err != nil {
		return reconcile.Result{}, err
	}
	before := backup.DeepCopy()
	r.report(backup, &backup.Status.Observed, v1alpha1.ConditionReady, r.schedule(ctx, backup, clusters.Items))
	if outcome := workload.DescribeRuns(backup, jobs.Items); outcome.Reason != "" {
		r.report(backup, &backup.Status.Observed, v1alpha1.ConditionSucceeded, outcome)
	}
	if err := r.saveStatus(ctx, before, backup); err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: r.poll}, nil
}

func (r backupReconciler) schedule(ctx context.Context, backup *v1alpha1.Backup, clusters []v1alpha1.KaisoCluster) plan.Verdict {
	cluster, refusal := bind(backup, &backup.Status.Bound, clusters)
	if cluster == nil {
		return refusal
	}
	cronJob := workload.Cluster{KaisoCluster: cluster}.Backup(backup)
	switch err := r.apply(ctx, cronJob); {
	case apierrors.IsInvalid(err):
		return plan.Verdict{Reason: v1alpha1.ReasonRefused, Message: err.Error()}
	case err != nil:
		return plan.Verdict{Reason: v1alpha1.ReasonOperatorError, Message: err.Error()}
	case backup.Spec.Suspend:
		return plan.Verdict{Reason: v1alpha1.ReasonSuspended, Message: "no run will start"}
	}
	return plan.Verdict{Holds: true, Reason: v1alpha1.ReasonScheduled, Message: "cronjob/" + cronJob.Name + " starts its runs"}
}

// Package controller reads a namespace, asks plan and workload what should be, and makes it so.
package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"kaiso.dev/kaiso/internal/certs"
	"kaiso.dev/kaiso/operator/api/v1alpha1"
	"kaiso.dev/kaiso/operator/internal/admin"
	"kaiso.dev/kaiso/operator/internal/plan"
	"kaiso.dev/kaiso/operator/internal/workload"
)

// Name is the operator's, as a source of events, an owner of fields and the holder of a lease.
const Name = "kaiso-operator"

// maxMessage is the most bytes that an event may hold.
const maxMessage = 1024

// +kubebuilder:rbac:namespace=system,groups=events.k8s.io;"",resources=events,verbs=create;patch
// +kubebuilder:rbac:namespace=system,groups=coordination.k8s.io,resources=leases,verbs=create
// +kubebuilder:rbac:namespace=system,groups=coordination.k8s.io,resources=leases,resourceNames=kaiso-operator,verbs=get;update

// kube is what the controllers share.
type kube struct {
	// Client has no cache. A stale one could show a pod that was just deleted as ready, and a second would follow it.
	client.Client
	events events.EventRecorder
	// poll is how often a cluster is asked for its status, which no watch reports.
	poll time.Duration
}

// Register adds the controllers of all kinds.
func Register(m manager.Manager, poll time.Duration) error {
	direct, err := client.New(m.GetConfig(), client.Options{Scheme: m.GetScheme(), Mapper: m.GetRESTMapper(), HTTPClient: m.GetHTTPClient()})
	if err != nil {
		return err
	}
	k := kube{direct, m.GetEventRecorder(Name), poll}
	return errors.Join(clusterReconciler{k}.register(m), documentReconciler{k}.register(m), backupReconciler{k}.register(m))
}

// apply makes an object's fields those given, and reads it back.
func (k kube) apply(ctx context.Context, object client.Object) error {
	kind, err := k.GroupVersionKindFor(object)
	if err != nil {
		return err
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return err
	}
	delete(fields, "status")
	wanted := &unstructured.Unstructured{Object: fields}
	wanted.SetGroupVersionKind(kind)
	if err := k.Apply(ctx, client.ApplyConfigurationFromUnstructured(wanted), client.FieldOwner(Name), client.ForceOwnership); err != nil {
		return fmt.Errorf("apply %s %s: %w", kind.Kind, object.GetName(), err)
	}
	return runtime.DefaultUnstructuredConverter.FromUnstructured(wanted.Object, object)
}

// note also logs, since events are merged and expire.
func (k kube) note(object client.Object, reason, format string, arguments ...any) {
	message := fmt.Sprintf(format, arguments...)
	log.Log.Info(message, "reason", reason, "name", object.GetName())
	k.events.Eventf(object, nil, corev1.EventTypeNormal, reason, reason, "%s", clip(message))
}

func (k kube) warn(object client.Object, reason, message string) {
	k.events.Eventf(object, nil, corev1.EventTypeWarning, reason, reason, "%s", clip(message))
}

func clip(message string) string {
	return strings.ToValidUTF8(message[:min(len(message), maxMessage)], "")
}

// routine are the reasons for which a false condition is no cause for a warning.
var routine = map[string]bool{
	v1alpha1.ReasonSettled: true, v1alpha1.ReasonNodeStarting: true, v1alpha1.ReasonUpdating: true,
	v1alpha1.ReasonRollingOut: true, v1alpha1.ReasonSuspended: true,
}

// report sets a condition, with an event if its state or its reason changes.
func (k kube) report(object client.Object, observed *v1alpha1.Observed, kind string, verdict plan.Verdict) {
	condition := metav1.Condition{
		Type: kind, Status: metav1.ConditionFalse, Reason: verdict.Reason, Message: clip(verdict.Message), ObservedGeneration: object.GetGeneration(),
	}
	if verdict.Holds {
		condition.Status = metav1.ConditionTrue
	}
	switch last := meta.FindStatusCondition(observed.Conditions, kind); {
	case last != nil && last.Status == condition.Status && last.Reason == condition.Reason:
	case verdict.Holds || routine[verdict.Reason]:
		k.note(object, verdict.Reason, "%s is %s: %s", kind, condition.Status, verdict.Message)
	default:
		k.warn(object, verdict.Reason, fmt.Sprintf("%s is %s: %s", kind, condition.Status, verdict.Message))
	}
	observed.ObservedGeneration = object.GetGeneration()
	meta.SetStatusCondition(&observed.Conditions, condition)
}

// saveStatus writes what has changed since a copy was made.
func (k kube) saveStatus(ctx context.Context, before, object client.Object) error {
	if equality.Semantic.DeepEqual(before, object) {
		return nil
	}
	return client.IgnoreNotFound(k.Status().Patch(ctx, object, client.MergeFrom(before)))
}

// connect opens a session with the admin's certificate of the moment.
func (k kube) connect(ctx context.Context, c workload.Cluster) (*admin.Session, error) {
	if !c.Secure() {
		return admin.Open(ctx, c.ControllerEndpoints(), nil)
	}
	var server, own corev1.Secret
	if err := cmp.Or(k.Get(ctx, key(c, c.Secret(workload.Controller)), &server), k.Get(ctx, key(c, c.Secret(workload.Admin)), &own)); err != nil {
		return nil, err
	}
	return admin.Open(ctx, c.ControllerEndpoints(), &admin.Login{
		CA: server.Data[workload.CAKey], Admin: certs.Pair{Cert: own.Data[corev1.TLSCertKey], Key: own.Data[corev1.TLSPrivateKeyKey]},
	})
}

func key(beside metav1.Object, name string) client.ObjectKey {
	return client.ObjectKey{Namespace: beside.GetNamespace(), Name: name}
}

// bind finds the cluster of a resource, and notes it in the status. Without one, it says why.
func bind(object client.Object, bound *v1alpha1.Bound, clusters []v1alpha1.KaisoCluster) (*v1alpha1.KaisoCluster, plan.Verdict) {
	names := make([]string, len(clusters))
	for i, cluster := range clusters {
		names[i] = cluster.Name
	}
	name, refusal := plan.Bind(object.GetAnnotations()[v1alpha1.ClusterAnnotation], bound.Cluster, names)
	if name == "" {
		return nil, refusal
	}
	bound.Cluster = name
	return &clusters[slices.Index(names, name)], plan.Verdict{}
}

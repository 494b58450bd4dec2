package controller

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kaiso.dev/kaiso/operator/api/v1alpha1"
	"kaiso.dev/kaiso/operator/internal/authority"
	"kaiso.dev/kaiso/operator/internal/plan"
	"kaiso.dev/kaiso/operator/internal/workload"
)

// This file holds what the operator stores: the roster and the certificates.

// A change of the deletion policy changes their owners, for which an API server may ask for the right to delete.
// +kubebuilder:rbac:namespace=system,groups="",resources=configmaps;secrets,verbs=get;create;update;delete

const (
	rosterKey     = "roster.json"
	rosterVersion = 1
)

// storedRoster lies in a ConfigMap, since it must outlive the KaisoCluster as the volumes do.
type storedRoster struct {
	Version int `json:"version"`
	plan.Roster
	source corev1.ConfigMap
}

func (r *round) rosterName() string { return r.cluster.Name + "-roster" }

func (r *round) loadRoster(ctx context.Context) error {
	r.roster = storedRoster{}
	if err := r.Get(ctx, key(r.cluster, r.rosterName()), &r.roster.source); err != nil {
		return client.IgnoreNotFound(err)
	}
	err := json.Unmarshal([]byte(r.roster.source.Data[rosterKey]), &r.roster)
	if r.roster.Version > rosterVersion {
		return fmt.Errorf("the ConfigMap %s has format %d, and this operator reads %d: use a newer operator", r.rosterName(), r.roster.Version, rosterVersion)
	}
	if err = cmp.Or(err, r.roster.Check()); err != nil {
		return fmt.Errorf("the ConfigMap %s is damaged, so no node is changed until it is put right: %w", r.rosterName(), err)
	}
	return nil
}

// saveRoster fails if another operator has written since loadRoster.
func (r *round) saveRoster(ctx context.Context, roster plan.Roster) error {
	r.roster.Version, r.roster.Roster = rosterVersion, roster
	text, err := json.MarshalIndent(r.roster, "", " ")
	if err != nil {
		return err
	}
	stored := &r.roster.source
	return r.store(ctx, stored, r.cluster.KeptMeta(r.rosterName(), workload.Agent), func() { stored.Data = map[string]string{rosterKey: string(text)} })
}

// issueCertificates makes the CAs once, unless the user has, and keeps each component's certificate current.
func (r *round) issueCertificates(ctx context.Context) (err error) {
	if r.cluster.Spec.TLS != v1alpha1.TLSOperator {
		return nil
	}
	cas, meta := &corev1.Secret{}, r.cluster.KeptMeta(r.cluster.Name+"-ca", "ca")
	if err = r.Get(ctx, key(r.cluster, meta.Name), cas); apierrors.IsNotFound(err) {
		cas.Data, err = authority.NewCAs()
	}
	if err == nil {
		err = r.store(ctx, cas, meta, func() {})
	}
	if err != nil {
		return err
	}
	for _, holder := range authority.Holders(r.cluster) {
		secret, own := &corev1.Secret{Type: corev1.SecretTypeTLS}, r.cluster.Meta(r.cluster.Secret(holder.Component), holder.Component)
		if err := r.Get(ctx, key(r.cluster, own.Name), secret); client.IgnoreNotFound(err) != nil {
			return err
		}
		data, err := authority.Renew(cas.Data, secret.Data, holder, time.Now())
		if err != nil {
			return fmt.Errorf("the Secret %s: %w", meta.Name, err)
		}
		if err := r.store(ctx, secret, own, func() { secret.Data = data }); err != nil {
			return err
		}
	}
	return nil
}

// store edits an object as it was read, or a blank one, and writes it if that changes anything.
func (r *round) store(ctx context.Context, object client.Object, meta metav1.ObjectMeta, edit func()) error {
	before := object.DeepCopyObject()
	edit()
	adopt(object, meta.OwnerReferences)
	switch {
	case object.GetResourceVersion() == "":
		object.SetName(meta.Name)
		object.SetNamespace(meta.Namespace)
		object.SetLabels(meta.Labels)
		return r.Create(ctx, object)
	case !equality.Semantic.DeepEqual(before, object):
		return r.Update(ctx, object)
	}
	return nil
}

// adopt puts these owners in place of any KaisoCluster, so that a change of the deletion policy reaches what exists.
func adopt(object client.Object, owners []metav1.OwnerReference) {
	others := slices.DeleteFunc(slices.Clone(object.GetOwnerReferences()), func(owner metav1.OwnerReference) bool { return owner.Kind == "KaisoCluster" })
	object.SetOwnerReferences(append(others, owners...))
}

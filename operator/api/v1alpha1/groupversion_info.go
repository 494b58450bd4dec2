// Package v1alpha1 holds the resources of the group kaiso.dev. `make manifests` turns its markers into their schemas.
//
// +kubebuilder:object:generate=true
// +kubebuilder:validation:Optional
// +groupName=kaiso.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is that of all four kinds.
var GroupVersion = schema.GroupVersion{Group: "kaiso.dev", Version: "v1alpha1"}

// AddToScheme registers the kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion,
		&KaisoCluster{}, &KaisoClusterList{}, &Keyspace{}, &KeyspaceList{}, &TierPolicy{}, &TierPolicyList{}, &Backup{}, &BackupList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}

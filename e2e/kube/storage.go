package kube

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"kaiso.dev/kaiso/e2e/rig"
)

const (
	networkClass = "network" // The default. Its volumes follow their pods.
	localClass   = "local"   // Its volumes lie on one node, and are lost with it.
	provisioner  = "kaiso.dev/test"
)

func (c *Cluster) addStorageClasses() {
	c.t.Helper()
	for name, isDefault := range map[string]string{networkClass: "true", localClass: "false"} {
		rig.Must(c.t, c.Client.Create(c.t.Context(), &storagev1.StorageClass{
			ObjectMeta:  metav1.ObjectMeta{Name: name, Annotations: map[string]string{"storageclass.kubernetes.io/is-default-class": isDefault}},
			Provisioner: provisioner, VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer), AllowVolumeExpansion: new(true),
		}))
	}
}

// provision makes, grows and deletes volumes, which are folders.
func (k *kubelet) provision(ctx context.Context) error {
	var claims corev1.PersistentVolumeClaimList
	var volumes corev1.PersistentVolumeList
	errs := []error{k.api.List(ctx, &claims), k.api.List(ctx, &volumes)}
	for _, claim := range claims.Items {
		node, wanted := claim.Annotations["volume.kubernetes.io/selected-node"], claim.Spec.Resources.Requests
		switch {
		case claim.Spec.VolumeName == "" && node != "":
			errs = append(errs, client.IgnoreAlreadyExists(k.api.Create(ctx, k.volumeFor(&claim, node))))
		case claim.Status.Phase == corev1.ClaimBound && claim.Status.Capacity.Storage().Cmp(*wanted.Storage()) < 0:
			claim.Status.Capacity = wanted
			errs = append(errs, k.api.Status().Update(ctx, &claim))
		}
	}
	for _, volume := range volumes.Items {
		if volume.Status.Phase == corev1.VolumeReleased && volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete {
			errs = append(errs, cmp.Or(os.RemoveAll(k.volumeDir(&volume)), k.api.Delete(ctx, &volume)))
		}
	}
	return errors.Join(errs...)
}

func (k *kubelet) volumeFor(claim *corev1.PersistentVolumeClaim, node string) *corev1.PersistentVolume {
	name := "pvc-" + string(claim.UID)
	volume := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{"pv.kubernetes.io/provisioned-by": provisioner}},
		Spec: corev1.PersistentVolumeSpec{
			Capacity: claim.Spec.Resources.Requests, AccessModes: claim.Spec.AccessModes, StorageClassName: *claim.Spec.StorageClassName,
			ClaimRef:                      &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
			PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimDelete,
		},
	}
	path := filepath.Join("/volumes", name)
	if volume.Spec.StorageClassName == localClass {
		path = filepath.Join("/nodes", node, path)
		volume.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
			MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{node}}},
		}}}}
	}
	volume.Spec.HostPath = &corev1.HostPathVolumeSource{Path: path}
	return volume
}

// volumeDir lies in the cluster's folder, whatever the volume says.
func (k *kubelet) volumeDir(volume *corev1.PersistentVolume) string {
	if volume.Spec.HostPath == nil || volume.Annotations["pv.kubernetes.io/provisioned-by"] != provisioner {
		return filepath.Join(k.dir, "volumes", volume.Name)
	}
	return filepath.Join(k.dir, volume.Spec.HostPath.Path)
}

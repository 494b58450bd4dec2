package kube

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const serviceAccountPath = "/var/run/secrets/kubernetes.io/serviceaccount"

var pathLike = regexp.MustCompile(`[\w.@/-]+`)

// rewrite does the work of namespaces, in text: a mounted path becomes its folder, and "all addresses" the pod's own.
func (c *container) rewrite(text string) string {
	return pathLike.ReplaceAllStringFunc(strings.ReplaceAll(text, "0.0.0.0:", c.pod.address+":"), func(word string) string {
		for above := word; len(above) > 1 && path.IsAbs(above); above = path.Dir(above) {
			if folder, mounted := c.mounts[above]; mounted {
				return folder + strings.TrimPrefix(word, above)
			}
		}
		return word
	})
}

func (c *container) kubeconfig() string { return filepath.Join(c.folder(), "kubeconfig") }

// mount finds or makes the folder of each volume.
func (c *container) mount(ctx context.Context) error {
	c.mounts = map[string]string{c.spec.TerminationMessagePath: filepath.Join(c.folder(), "termination-log")}
	if err := os.MkdirAll(c.folder(), 0o700); err != nil {
		return err
	}
	mounts := c.spec.VolumeMounts
	if c.isInit { // It may write the paths of the first container into a file for it.
		mounts = slices.Concat(c.pod.containers[0].spec.VolumeMounts, mounts)
	}
	for _, mount := range mounts {
		if mount.MountPath == serviceAccountPath {
			if err := c.logIn(ctx); err != nil {
				return err
			}
			continue
		}
		if mount.SubPath != "" || mount.SubPathExpr != "" {
			return fmt.Errorf("%s has a subPath, which the stand-in lacks", mount.MountPath)
		}
		folder, err := c.pod.volumeFolder(ctx, c.pod.volume(mount.Name))
		if err != nil {
			return err
		}
		if err := os.MkdirAll(folder, 0o700); err != nil {
			return err
		}
		c.mounts[path.Clean(mount.MountPath)] = folder
	}
	return nil
}

// logIn gives the pod's own token as a kubeconfig, since clients look for a mounted one at a fixed path.
func (c *container) logIn(ctx context.Context) error {
	p := c.pod
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: p.key.Namespace, Name: p.object.Spec.ServiceAccountName}}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		ExpirationSeconds: new(int64(24 * 60 * 60)),
		BoundObjectRef:    &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: p.key.Name, UID: p.object.UID},
	}}
	if err := p.api.SubResource("token").Create(ctx, account, request); err != nil {
		return err
	}
	return p.writeKubeconfig(c.kubeconfig(), request.Status.Token, p.key.Namespace)
}

func (p *pod) volume(name string) corev1.Volume {
	volumes := p.object.Spec.Volumes
	return volumes[slices.IndexFunc(volumes, func(v corev1.Volume) bool { return v.Name == name })]
}

func (p *pod) volumeFolder(ctx context.Context, volume corev1.Volume) (string, error) {
	switch {
	case volume.EmptyDir != nil, projections(volume) != nil:
		return filepath.Join(p.folder, "volumes", volume.Name), nil
	case volume.HostPath != nil:
		return filepath.Join(p.nodeDir(p.node), "host", volume.HostPath.Path), nil
	case volume.PersistentVolumeClaim != nil:
		return p.claimFolder(ctx, volume.PersistentVolumeClaim.ClaimName)
	case volume.Ephemeral != nil:
		return p.claimFolder(ctx, p.key.Name+"-"+volume.Name)
	}
	return "", fmt.Errorf("the volume %s is of a kind that the stand-in lacks", volume.Name)
}

func (p *pod) claimFolder(ctx context.Context, name string) (string, error) {
	var claim corev1.PersistentVolumeClaim
	var volume corev1.PersistentVolume
	if err := p.api.Get(ctx, client.ObjectKey{Namespace: p.key.Namespace, Name: name}, &claim); err != nil {
		return "", err
	}
	if err := p.api.Get(ctx, client.ObjectKey{Name: claim.Spec.VolumeName}, &volume); err != nil {
		return "", err
	}
	return p.volumeDir(&volume), nil
}

// projections gives one form to all volumes whose files come from the API.
func projections(volume corev1.Volume) []corev1.VolumeProjection {
	switch {
	case volume.Projected != nil:
		return volume.Projected.Sources
	case volume.Secret != nil:
		name := corev1.LocalObjectReference{Name: volume.Secret.SecretName}
		return []corev1.VolumeProjection{{Secret: &corev1.SecretProjection{LocalObjectReference: name, Items: volume.Secret.Items, Optional: volume.Secret.Optional}}}
	case volume.ConfigMap != nil:
		from := volume.ConfigMap
		return []corev1.VolumeProjection{{ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: from.LocalObjectReference, Items: from.Items, Optional: from.Optional}}}
	case volume.DownwardAPI != nil:
		return []corev1.VolumeProjection{{DownwardAPI: &corev1.DownwardAPIProjection{Items: volume.DownwardAPI.Items}}}
	}
	return nil
}

// project writes the files that come from the API.
func (c *container) project(ctx context.Context) error {
	for _, mount := range c.spec.VolumeMounts {
		folder, mounted := c.mounts[path.Clean(mount.MountPath)]
		if !mounted {
			continue
		}
		for _, source := range projections(c.pod.volume(mount.Name)) {
			files, err := c.pod.files(ctx, source)
			for _, name := range slices.Sorted(maps.Keys(files)) {
				err = cmp.Or(err, writeText(filepath.Join(folder, name), c.rewrite(files[name])))
			}
			if err != nil {
				return fmt.Errorf("the volume %s: %w", mount.Name, err)
			}
		}
	}
	return nil
}

func (p *pod) files(ctx context.Context, source corev1.VolumeProjection) (files map[string]string, err error) {
	switch {
	case source.Secret != nil:
		return p.read(ctx, &corev1.Secret{}, source.Secret.Name, source.Secret.Optional, source.Secret.Items)
	case source.ConfigMap != nil:
		return p.read(ctx, &corev1.ConfigMap{}, source.ConfigMap.Name, source.ConfigMap.Optional, source.ConfigMap.Items)
	case source.DownwardAPI == nil:
		return nil, fmt.Errorf("the stand-in lacks the source %v", source)
	}
	files = map[string]string{}
	for _, item := range source.DownwardAPI.Items {
		if files[item.Path], err = p.field(item.FieldRef); err != nil {
			return nil, err
		}
	}
	return files, nil
}

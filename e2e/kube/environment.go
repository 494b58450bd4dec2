package kube

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

var reference = regexp.MustCompile(`\$\$|\$\([^)]+\)`)

// expand replaces each $(NAME) that is known.
func expand(text string, env map[string]string) string {
	return reference.ReplaceAllStringFunc(text, func(match string) string {
		if match == "$$" {
			return "$"
		}
		if value, found := env[match[2:len(match)-1]]; found {
			return value
		}
		return match
	})
}

func (c *container) environment(ctx context.Context) (map[string]string, error) {
	env := map[string]string{}
	for _, source := range c.spec.EnvFrom {
		var values map[string]string
		var err error
		if from := source.SecretRef; from != nil {
			values, err = c.pod.read(ctx, &corev1.Secret{}, from.Name, from.Optional, nil)
		} else {
			values, err = c.pod.read(ctx, &corev1.ConfigMap{}, source.ConfigMapRef.Name, source.ConfigMapRef.Optional, nil)
		}
		if err != nil {
			return nil, err
		}
		for name, value := range values {
			env[source.Prefix+name] = value
		}
	}
	for _, variable := range c.spec.Env {
		values, err := map[string]string{}, error(nil)
		as := func(key string) []corev1.KeyToPath { return []corev1.KeyToPath{{Key: key, Path: variable.Name}} }
		switch from := variable.ValueFrom; {
		case from == nil:
			values[variable.Name] = expand(variable.Value, env)
		case from.SecretKeyRef != nil:
			values, err = c.pod.read(ctx, &corev1.Secret{}, from.SecretKeyRef.Name, from.SecretKeyRef.Optional, as(from.SecretKeyRef.Key))
		case from.ConfigMapKeyRef != nil:
			values, err = c.pod.read(ctx, &corev1.ConfigMap{}, from.ConfigMapKeyRef.Name, from.ConfigMapKeyRef.Optional, as(from.ConfigMapKeyRef.Key))
		default:
			values[variable.Name], err = c.pod.field(from.FieldRef)
		}
		if err != nil {
			return nil, fmt.Errorf("the variable %s: %w", variable.Name, err)
		}
		maps.Copy(env, values)
	}
	return env, nil
}

// read returns the values of a Secret or a ConfigMap: all by key, or the items by path.
func (p *pod) read(ctx context.Context, object client.Object, name string, optional *bool, items []corev1.KeyToPath) (map[string]string, error) {
	required := optional == nil || !*optional
	if err := p.api.Get(ctx, client.ObjectKey{Namespace: p.key.Namespace, Name: name}, object); err != nil && (required || !apierrors.IsNotFound(err)) {
		return nil, err
	}
	values := map[string]string{}
	switch object := object.(type) {
	case *corev1.Secret:
		for key, value := range object.Data {
			values[key] = string(value)
		}
	case *corev1.ConfigMap:
		maps.Copy(values, object.Data)
	}
	if len(items) == 0 {
		return values, nil
	}
	chosen := map[string]string{}
	for _, item := range items {
		if value, found := values[item.Key]; found {
			chosen[item.Path] = value
		} else if required {
			return nil, fmt.Errorf("%s has no key %s", name, item.Key)
		}
	}
	return chosen, nil
}

// field is the downward API.
func (p *pod) field(selector *corev1.ObjectFieldSelector) (string, error) {
	if selector != nil {
		path, key, _ := strings.Cut(strings.TrimSuffix(selector.FieldPath, "']"), "['")
		value, known := map[string]string{
			"metadata.name": p.key.Name, "metadata.namespace": p.key.Namespace, "metadata.uid": string(p.object.UID),
			"metadata.labels": p.object.Labels[key], "metadata.annotations": p.object.Annotations[key],
			"spec.nodeName": p.node, "spec.serviceAccountName": p.object.Spec.ServiceAccountName, "status.podIP": p.address,
		}[path]
		if known {
			return value, nil
		}
	}
	return "", fmt.Errorf("the stand-in lacks this part of the downward API: %v", selector)
}

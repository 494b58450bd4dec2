// Package crds upgrades the resource definitions, which Helm installs but never changes.
package crds

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

const versionAnnotation = "kaiso.dev/chart-version"

// Apply applies each .yaml file of dir, whose file "version" holds the chart's. It keeps a definition from a
// newer chart: all releases share it, and an older one would drop fields from their resources.
func Apply(ctx context.Context, api client.Client, dir string) error {
	text, err := os.ReadFile(filepath.Join(dir, "version"))
	if err != nil {
		return fmt.Errorf("read the chart's version: %w", err)
	}
	ours, err := version.ParseSemantic(string(text))
	if err != nil {
		return fmt.Errorf("read the chart's version: %w", err)
	}
	paths, err := filepath.Glob(filepath.Join(dir, "*.yaml"))
	if err != nil || len(paths) == 0 {
		return fmt.Errorf("%s holds no .yaml file: give it those of the chart's crds/", dir)
	}
	for _, path := range paths {
		if err := apply(ctx, api, path, ours); err != nil {
			return fmt.Errorf("apply %s: %w", path, err)
		}
	}
	return nil
}

func apply(ctx context.Context, api client.Client, path string, ours *version.Version) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var wanted, present unstructured.Unstructured
	if err := yaml.Unmarshal(text, &wanted); err != nil {
		return err
	}
	present.SetGroupVersionKind(wanted.GroupVersionKind())
	if err := api.Get(ctx, client.ObjectKeyFromObject(&wanted), &present); client.IgnoreNotFound(err) != nil {
		return err
	}
	if theirs, err := version.ParseSemantic(present.GetAnnotations()[versionAnnotation]); err == nil && ours.LessThan(theirs) {
		slog.Info("keeping a newer definition", "name", wanted.GetName(), "chart", theirs)
		return nil
	}
	if err := unstructured.SetNestedField(wanted.Object, ours.String(), "metadata", "annotations", versionAnnotation); err != nil {
		return err
	}
	// Under any other name, its fields would conflict with those of a later `helm install`.
	return api.Apply(ctx, client.ApplyConfigurationFromUnstructured(&wanted), client.FieldOwner("helm"), client.ForceOwnership)
}

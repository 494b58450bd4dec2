// Command bundle makes the OLM bundle from the chart's definitions and roles, and runs the operator framework's checks on it.
// It and controller-gen are in a module of their own, so that their dependencies move none of the product's.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/operator-framework/api/pkg/manifests"
	"github.com/operator-framework/api/pkg/operators/v1alpha1"
	"github.com/operator-framework/api/pkg/validation"
	interfaces "github.com/operator-framework/api/pkg/validation/interfaces"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

const (
	name    = "kaiso-operator"
	csvFile = name + ".clusterserviceversion.yaml"
)

var labels = map[string]string{
	"operators.operatorframework.io.bundle.mediatype.v1":       "registry+v1",
	"operators.operatorframework.io.bundle.manifests.v1":       "manifests/",
	"operators.operatorframework.io.bundle.metadata.v1":        "metadata/",
	"operators.operatorframework.io.bundle.package.v1":         name,
	"operators.operatorframework.io.bundle.channels.v1":        "candidate",
	"operators.operatorframework.io.bundle.channel.default.v1": "candidate",
}

func main() {
	if len(os.Args) != 4 {
		fmt.Fprintln(os.Stderr, "usage: bundle CHECKOUT IMAGE OUTPUT")
		os.Exit(2)
	}
	b := builder{checkout: os.Args[1], output: os.Args[3]}
	if b.build(os.Args[2]); b.err == nil {
		b.err = validate(b.output)
	}
	if b.err != nil {
		fmt.Fprintln(os.Stderr, "bundle:", b.err)
		os.Exit(2)
	}
}

// builder keeps its errors, so that the steps read as a list.
type builder struct {
	checkout, output string
	err              error
}

func (b *builder) note(err error) { b.err = errors.Join(b.err, err) }

func read[T any](b *builder, path string) (documents []T) {
	text, err := os.ReadFile(filepath.Join(b.checkout, path))
	b.note(err)
	for source := range strings.SplitSeq(strings.TrimPrefix(string(text), "---\n"), "\n---\n") {
		var document T
		b.note(yaml.Unmarshal([]byte(source), &document))
		documents = append(documents, document)
	}
	return documents
}

func (b *builder) write(path string, text []byte, err error) {
	path = filepath.Join(b.output, path)
	b.note(errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, text, 0o644)))
}

func (b *builder) writeYAML(path string, value any) {
	text, err := yaml.Marshal(value)
	b.write(path, text, err)
}

func (b *builder) build(image string) {
	csv := read[v1alpha1.ClusterServiceVersion](b, "operator/config/manifests/"+csvFile)[0]
	version := read[struct{ AppVersion string }](b, "charts/kaiso/Chart.yaml")[0].AppVersion
	examples, err := json.Marshal(read[map[string]any](b, "operator/config/samples/samples.yaml"))
	if b.note(err); b.err != nil {
		return
	}
	csv.Name, csv.Annotations["containerImage"], csv.Annotations["alm-examples"] = name+".v"+version, image, string(examples)
	b.note(csv.Spec.Version.UnmarshalJSON(fmt.Appendf(nil, "%q", version)))

	install := &csv.Spec.InstallStrategy.StrategySpec
	install.DeploymentSpecs[0].Spec.Template.Spec.Containers[0].Image = image
	for _, role := range read[rbacv1.Role](b, "charts/kaiso/files/role.yaml") {
		permissions := &install.Permissions
		if role.Kind == "ClusterRole" {
			permissions = &install.ClusterPermissions
		}
		*permissions = append(*permissions, v1alpha1.StrategyDeploymentPermissions{ServiceAccountName: name, Rules: role.Rules})
	}

	definitions, err := os.ReadDir(filepath.Join(b.checkout, "charts/kaiso/crds"))
	b.note(err)
	for _, file := range definitions {
		crd := read[apiextensionsv1.CustomResourceDefinition](b, "charts/kaiso/crds/"+file.Name())[0]
		b.writeYAML("manifests/"+file.Name(), crd)
		for _, served := range crd.Spec.Versions {
			csv.Spec.CustomResourceDefinitions.Owned = append(csv.Spec.CustomResourceDefinitions.Owned, v1alpha1.CRDDescription{
				Name: crd.Name, Version: served.Name, Kind: crd.Spec.Names.Kind, DisplayName: crd.Spec.Names.Kind,
				Description: served.Schema.OpenAPIV3Schema.Description,
			})
		}
	}
	b.writeYAML("manifests/"+csvFile, csv)
	b.writeYAML("metadata/annotations.yaml", map[string]any{"annotations": labels})

	containerfile := "FROM scratch\nCOPY manifests /manifests/\nCOPY metadata /metadata/\n"
	for _, label := range slices.Sorted(maps.Keys(labels)) {
		containerfile += fmt.Sprintf("LABEL %s=%s\n", label, labels[label])
	}
	b.write("Containerfile", []byte(containerfile), nil)
}

// validate runs the default checks and those for OperatorHub. A warning fails too.
func validate(dir string) error {
	bundle, err := manifests.GetBundleFromDir(dir)
	if err != nil {
		return err
	}
	validators := append(interfaces.Validators{
		validation.ObjectValidator, validation.OperatorHubV2Validator, validation.StandardCapabilitiesValidator,
		validation.StandardCategoriesValidator, validation.AlphaDeprecatedAPIsValidator, validation.GoodPracticesValidator,
	}, validation.DefaultBundleValidators...)
	for _, result := range validators.Validate(bundle.ObjectsToValidate()...) {
		for _, fault := range slices.Concat(result.Errors, result.Warnings) {
			err = errors.Join(err, fault)
		}
	}
	return err
}

// Command chartschema prints the chart's values.schema.json. Its argument is the definition of KaisoCluster,
// so that the values which the chart passes on are checked as the resource is.
package main

import (
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

//go:embed schema.yaml
var ownValues []byte

// setByChart are the fields of the spec that the chart derives from its own values.
var setByChart = []string{"image", "imagePullPolicy", "imagePullSecrets", "etcd", "tls"}

type schema = map[string]any

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "chartschema:", err)
		os.Exit(2)
	}
}

func run(args []string) error {
	if len(args) != 1 {
		return errors.New("give the file that defines KaisoCluster")
	}
	text, err := os.ReadFile(args[0])
	if err != nil {
		return err
	}
	var values schema
	var definition struct {
		Spec struct {
			Versions []struct {
				Schema struct{ OpenAPIV3Schema schema }
			}
		}
	}
	if err := errors.Join(yaml.Unmarshal(ownValues, &values), yaml.Unmarshal(text, &definition)); err != nil {
		return err
	}
	spec := at(definition.Spec.Versions[0].Schema.OpenAPIV3Schema, "properties", "spec")
	for _, field := range setByChart {
		delete(at(spec, "properties"), field)
	}
	spec["required"] = slices.DeleteFunc(spec["required"].([]any), func(field any) bool { return slices.Contains(setByChart, field.(string)) })
	at(values, "properties")["cluster"] = spec
	for _, shared := range []string{"resources", "tolerations"} {
		at(values, "definitions")[shared] = at(spec, "properties", "controller", "properties", shared)
	}
	tighten(values)
	out := json.NewEncoder(os.Stdout)
	out.SetIndent("", "  ")
	return out.Encode(values)
}

func at(s schema, path ...string) schema {
	for _, key := range path {
		s, _ = s[key].(schema)
	}
	return s
}

// tighten refuses unknown fields, which Kubernetes might drop in silence, and leaves out what Helm cannot use.
func tighten(s schema) {
	maps.DeleteFunc(s, func(keyword string, _ any) bool {
		return strings.HasPrefix(keyword, "x-kubernetes-") || slices.Contains([]string{"description", "default", "format"}, keyword)
	})
	if s["properties"] != nil {
		s["additionalProperties"] = false
	}
	for _, keyword := range []string{"items", "additionalProperties"} {
		if inner := at(s, keyword); inner != nil {
			tighten(inner)
		}
	}
	for _, keyword := range []string{"properties", "definitions"} {
		for name := range at(s, keyword) {
			tighten(at(s, keyword, name))
		}
	}
}

package resource

import (
	"fmt"
	"maps"
	"regexp"
	"slices"

	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const (
	// maxResources keeps one Apply within one transaction of etcd.
	maxResources = 100
	maxLabels    = 32
)

// These follow Kubernetes, so that a document good here is good there.
var (
	namePattern       = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)
	labelNamePattern  = regexp.MustCompile(`^([a-z0-9][a-z0-9.-]{0,252}/)?[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?$`)
	labelValuePattern = regexp.MustCompile(`^([A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?)?$`)
)

// OfKeyspace wraps a keyspace.
func OfKeyspace(keyspace *kaisov1.Keyspace) *kaisov1.Resource {
	return &kaisov1.Resource{Kind: &kaisov1.Resource_Keyspace{Keyspace: keyspace}}
}

// OfTierPolicy wraps a policy.
func OfTierPolicy(policy *kaisov1.TierPolicy) *kaisov1.Resource {
	return &kaisov1.Resource{Kind: &kaisov1.Resource_TierPolicy{TierPolicy: policy}}
}

// Title names a resource as kubectl does: keyspace/orders.
func Title(resource *kaisov1.Resource) string {
	if policy := resource.GetTierPolicy(); policy != nil {
		return "tierpolicy/" + policy.GetName()
	}
	return "keyspace/" + resource.GetKeyspace().GetName()
}

// fieldError blames one field of one of a list of resources.
type fieldError struct {
	index         int
	path, problem string
}

func (e *fieldError) Error() string {
	return fmt.Sprintf("resource %d: %s: %s", e.index+1, e.path, e.problem)
}

func invalid(path, format string, arguments ...any) *fieldError {
	return &fieldError{path: path, problem: fmt.Sprintf(format, arguments...)}
}

// Validate checks all that can be checked without a cluster.
func Validate(resources []*kaisov1.Resource) error {
	if len(resources) > maxResources {
		return fmt.Errorf("%d resources are more than the %d that apply at once: split them up", len(resources), maxResources)
	}
	seen := map[string]bool{}
	for i, resource := range resources {
		var err *fieldError
		switch {
		case seen[Title(resource)]:
			err = invalid("metadata.name", "%s is given twice: keep one", Title(resource))
		case resource.GetKeyspace() != nil:
			err = validateKeyspace(WithDefaults(resource.GetKeyspace()))
		case resource.GetTierPolicy() != nil:
			err = validateTierPolicy(resource.GetTierPolicy())
		default:
			err = invalid("kind", "use Keyspace or TierPolicy")
		}
		if err != nil {
			err.index = i
			return err
		}
		seen[Title(resource)] = true
	}
	return nil
}

// CheckName refuses what is no name for a resource.
func CheckName(name string) error {
	if err := validateMetadata(name, nil); err != nil {
		return fmt.Errorf("name: %s", err.problem)
	}
	return nil
}

func validateMetadata(name string, labels map[string]string) *fieldError {
	if !namePattern.MatchString(name) {
		return invalid("metadata.name", `found %.70q: use 1 to 63 of a-z, 0-9 and "-", with no "-" at either end`, name)
	}
	return validateLabels("metadata.labels", labels)
}

func validateLabels(path string, labels map[string]string) *fieldError {
	if len(labels) > maxLabels {
		return invalid(path, "%d labels are more than the limit of %d", len(labels), maxLabels)
	}
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		if !labelNamePattern.MatchString(name) || !labelValuePattern.MatchString(labels[name]) {
			return invalid(path, `%.70q: %.70q is not a label: use up to 63 letters and digits, with "-", "_" or "." between them`,
				name, labels[name])
		}
	}
	return nil
}

package v1alpha1

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Size is a count of bytes, written as `kaiso apply` takes it: 512MiB, 512Mi, 2GB or 4096.
// +kubebuilder:validation:XIntOrString
// +kubebuilder:validation:Type=""
// +kubebuilder:validation:MaxLength=48
// +kubebuilder:validation:Pattern=`^\d{1,19}( ?[Bb]?|(\.\d{1,20})? ?[KMGTPEkmgtpe][Ii]?[Bb]?)$`
type Size string

// UnmarshalJSON also takes a number, which may be too large for intstr.IntOrString.
func (s *Size) UnmarshalJSON(text []byte) error {
	if text[0] != '"' {
		*s = Size(text)
		return nil
	}
	return json.Unmarshal(text, (*string)(s))
}

// Capacity is a count of bytes with a unit, such as 100Gi, 100GiB or 2TB.
// +kubebuilder:validation:MaxLength=12
// +kubebuilder:validation:Pattern=`^[1-9]\d{0,5}(\.\d{1,2})?(Ki|[MGT]i?)B?$`
type Capacity string

// Duration is a time such as 90s, 15m or 720h.
// +kubebuilder:validation:MaxLength=64
// +kubebuilder:validation:Pattern=`^(\d+(\.\d+)?(ns|us|µs|ms|s|m|h))+$`
type Duration string

// Labels follow the rules of Kubernetes.
// +kubebuilder:validation:MaxProperties=32
// +kubebuilder:validation:XValidation:rule=`self.all(k, k.matches('^([a-z0-9][a-z0-9.-]{0,252}/)?[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?$'))`,message="a label's name has up to 63 letters and digits, with -, _ or . between them"
type Labels map[string]LabelValue

// LabelValue is the value of a label.
// +kubebuilder:validation:MaxLength=63
// +kubebuilder:validation:Pattern=`^([A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?)?$`
type LabelValue string

// Observed is what the status of every kind has.
type Observed struct {
	// The generation that this status is about.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Bound is the status of a resource that belongs to a cluster.
type Bound struct {
	Observed `json:",inline"`
	// The KaisoCluster that it belongs to.
	Cluster string `json:"cluster,omitempty"`
}

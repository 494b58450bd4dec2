package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// KaisoCluster is the controllers and agents of one cluster.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=kaiso,shortName=kc
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Nodes,type=integer,JSONPath=`.status.nodes`
// +kubebuilder:printcolumn:name=Up,type=integer,JSONPath=`.status.upNodes`
// +kubebuilder:printcolumn:name=Updated,type=integer,JSONPath=`.status.updatedNodes`
// +kubebuilder:printcolumn:name=Progress,type=string,JSONPath=`.status.conditions[?(@.type=="Progressing")].reason`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule=`self.metadata.name.matches('^[a-z][a-z0-9-]{0,29}$')`,message="metadata.name has 1 to 30 of a-z, 0-9 and -, with a letter first"
type KaisoCluster struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +required
	Spec   KaisoClusterSpec   `json:"spec"`
	Status KaisoClusterStatus `json:"status,omitzero"`
}

// KaisoClusterList is a list of them.
// +kubebuilder:object:root=true
type KaisoClusterList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []KaisoCluster `json:"items"`
}

// The values of KaisoClusterSpec's TLS and DeletionPolicy.
const (
	TLSOperator = "Operator"
	TLSExternal = "External"
	TLSDisabled = "Disabled"

	DeletionPolicyDelete = "Delete"
)

// KaisoClusterSpec is the cluster that is wanted.
// +kubebuilder:validation:XValidation:rule=`self.pools.map(p, p.nodes).sum() >= self.defaultKeyspaceReplicas && self.pools.exists(p, p.nodes > 0)`,fieldPath=".pools",message="the pools need at least one node in all, and as many as defaultKeyspaceReplicas"
type KaisoClusterSpec struct {
	// Changing it updates the controllers, and then the agents one at a time.
	// +required
	// +kubebuilder:validation:Pattern=`^\S+$`
	Image string `json:"image"`
	// +kubebuilder:validation:Enum=Always;IfNotPresent;Never
	ImagePullPolicy  corev1.PullPolicy             `json:"imagePullPolicy,omitempty"`
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`
	// +required
	Etcd Etcd `json:"etcd"`
	// Who makes the certificates' Secrets: the Operator with its own CAs, or something External such as cert-manager.
	// Disabled also turns access control off.
	// +kubebuilder:default=Operator
	// +kubebuilder:validation:Enum=Operator;External;Disabled
	// +kubebuilder:validation:XValidation:rule=`(self == 'Disabled') == (oldSelf == 'Disabled')`,message="a running cluster cannot mix processes with and without TLS: delete the resource, which keeps the data, and create it again"
	TLS string `json:"tls,omitempty"`
	// The replicas that the keyspace "default" is created with. With 0 it is not created.
	// +kubebuilder:default=3
	// +kubebuilder:validation:Enum=0;1;3;5
	DefaultKeyspaceReplicas *int32 `json:"defaultKeyspaceReplicas,omitempty"`
	// How long every agent must have been ready before one is restarted or evicted.
	// +kubebuilder:default=15
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=86400
	MinReadySeconds int32 `json:"minReadySeconds,omitempty"`
	// Whether the agents' claims and the CAs go with this resource.
	// +kubebuilder:default=Retain
	// +kubebuilder:validation:Enum=Retain;Delete
	DeletionPolicy string `json:"deletionPolicy,omitempty"`
	// Variables for the agents and the controllers, such as OpenTelemetry's.
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=64
	Env []Variable `json:"env,omitempty"`
	// +kubebuilder:default={}
	Controller Controller `json:"controller,omitzero"`
	// Groups of like nodes. One that is taken out is drained first.
	// +required
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=16
	Pools []Pool `json:"pools"`
}

// Etcd is where the cluster keeps its records.
type Etcd struct {
	// Its members, as HOST:PORT.
	// +required
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=9
	// +kubebuilder:validation:items:MaxLength=260
	// +kubebuilder:validation:items:Pattern=`^([A-Za-z0-9-]{1,63}(\.[A-Za-z0-9-]{1,63})*|\[[0-9A-Fa-f:]+\]):\d{1,5}$`
	Endpoints []string `json:"endpoints"`
}

// Variable is one of a process's environment.
type Variable struct {
	// +required
	// +kubebuilder:validation:Pattern=`^[A-Za-z_]\w*$`
	Name  string `json:"name"`
	Value string `json:"value,omitempty"`
}

// Scheduling is what a pod asks of its machine.
type Scheduling struct {
	Resources         corev1.ResourceRequirements `json:"resources,omitzero"`
	NodeSelector      map[string]string           `json:"nodeSelector,omitempty"`
	Tolerations       []corev1.Toleration         `json:"tolerations,omitempty"`
	PriorityClassName string                      `json:"priorityClassName,omitempty"`
}

// Controller is the settings of the placement controllers, of which one leads.
type Controller struct {
	Scheduling `json:",inline"`
	// +kubebuilder:default=2
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=5
	Replicas int32 `json:"replicas,omitempty"`
	// How long a node must stay down before its replicas are rebuilt elsewhere. Left out, 5m.
	// +kubebuilder:validation:XValidation:rule=`duration(self) >= duration('1s')`,message="must be at least 1s"
	RepairAfter Duration `json:"repairAfter,omitempty"`
	// How long a node tries a new scheme before the next wave. Left out, a second for each node, from 3s to 2m.
	// +kubebuilder:validation:XValidation:rule=`duration(self) >= duration('1s') && duration(self) <= duration('15m')`,message="give 1s to 15m"
	SchemeTrial Duration `json:"schemeTrial,omitempty"`
	// How often each shard is scrubbed. Left out, 168h; 0s sets no schedule.
	// +kubebuilder:validation:XValidation:rule=`duration(self) == duration('0s') || duration(self) >= duration('1s')`,message="must be 0s, or at least 1s"
	ScrubEvery Duration `json:"scrubEvery,omitempty"`
}

// KaisoClusterStatus is the cluster as the operator last saw it.
type KaisoClusterStatus struct {
	Observed `json:",inline"`
	// The nodes that it has, those that are leaving included.
	Nodes int32 `json:"nodes"`
	// Those that have joined and are up.
	UpNodes int32 `json:"upNodes"`
	// Those whose pods are as the spec says.
	UpdatedNodes int32 `json:"updatedNodes"`
	// Where clients in the Kubernetes cluster connect.
	Endpoint string `json:"endpoint,omitempty"`
}

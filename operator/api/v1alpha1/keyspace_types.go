package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Keyspace is a named set of keys. It is the document that `kaiso apply` takes.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=kaiso
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Replicas,type=integer,JSONPath=`.status.replicas`
// +kubebuilder:printcolumn:name=Shards,type=integer,JSONPath=`.status.shards`
// +kubebuilder:printcolumn:name=Size,type=string,JSONPath=`.status.size`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule=`self.metadata.name.matches('^[a-z0-9][a-z0-9-]{0,62}$')`,message="metadata.name has 1 to 63 of a-z, 0-9 and -"
type Keyspace struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:default={}
	Spec   KeyspaceSpec   `json:"spec"`
	Status KeyspaceStatus `json:"status,omitzero"`
}

// KeyspaceList is a list of them.
// +kubebuilder:object:root=true
type KeyspaceList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Keyspace `json:"items"`
}

// KeyspaceSpec mirrors the checks of internal/resource, so that a bad document is refused as it is applied.
// +kubebuilder:validation:XValidation:rule=`self.partitioning != 'hash' || size(self.?initialSplits.orValue([])) == 0`,fieldPath=".initialSplits",message="hash partitioning does not split at keys: give a count in initialShards"
// +kubebuilder:validation:XValidation:rule=`self.partitioning == 'hash' || !has(self.initialShards)`,fieldPath=".initialShards",message="range partitioning splits at keys: list them in initialSplits, or use partitioning: hash"
// +kubebuilder:validation:XValidation:rule=`!has(self.initialSplits) || self.groups.?prefixBytes.orValue(0) == 0 || self.initialSplits.all(k, size(bytes(k)) <= self.groups.prefixBytes)`,fieldPath=".initialSplits",message="a key would cut a group: split at no more than prefixBytes bytes"
// +kubebuilder:validation:XValidation:rule=`!has(self.initialSplits) || self.groups.?delimiter.orValue("") == "" || self.initialSplits.all(k, size(k.split(self.groups.delimiter)) - (k.endsWith(self.groups.delimiter) ? 1 : 0) <= self.groups.?fields.orValue(0))`,fieldPath=".initialSplits",message="a key would cut a group: end it with the group's last delimiter"
type KeyspaceSpec struct {
	// Copies of the data, each on its own node. Left out, the stored count stays, and a new keyspace has 1.
	// +kubebuilder:validation:Enum=1;3;5
	Replicas int32 `json:"replicas,omitempty"`
	// lsm, or vlog for values of 1 KiB and more that are seldom scanned.
	// +kubebuilder:default=lsm
	// +kubebuilder:validation:Enum=lsm;vlog
	// +kubebuilder:validation:XValidation:rule=`self == oldSelf`,message="is fixed at creation"
	Engine string `json:"engine,omitempty"`
	// By range, or by hash of the group, which keeps order only within a group.
	// +kubebuilder:default=range
	// +kubebuilder:validation:Enum=range;hash
	// +kubebuilder:validation:XValidation:rule=`self == oldSelf`,message="is fixed at creation"
	Partitioning string `json:"partitioning,omitempty"`
	// +kubebuilder:default={}
	Groups GroupRule `json:"groups,omitzero"`
	// The time to live of later writes that give none.
	// +kubebuilder:validation:XValidation:rule=`duration(self) == duration('0s') || duration(self) >= duration('1ms') && duration(self) <= duration('876000h')`,message="use 1ms to 100 years, or leave it out for no expiry"
	DefaultTTL Duration `json:"defaultTTL,omitempty"`
	// With range partitioning, the keys at which the first shards begin.
	// +listType=set
	// +kubebuilder:validation:MaxItems=1023
	// +kubebuilder:validation:items:MinLength=1
	// +kubebuilder:validation:items:MaxLength=8192
	// +kubebuilder:validation:XValidation:rule=`self.isSorted()`,message="list the keys in the order of their bytes"
	// +kubebuilder:validation:XValidation:rule=`self.map(k, size(bytes(k))).sum() <= 131072`,message="the keys have at most 128KiB in all"
	// +kubebuilder:validation:XValidation:rule=`size(self) == 0 || self == oldSelf`,message="is fixed at creation"
	InitialSplits []string `json:"initialSplits,omitempty"`
	// With hash partitioning, how many shards it starts with.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1024
	// +kubebuilder:validation:XValidation:rule=`self == oldSelf`,message="is fixed at creation"
	InitialShards int32     `json:"initialShards,omitempty"`
	Split         SplitRule `json:"split,omitzero"`
	Quota         Quota     `json:"quota,omitzero"`
}

// GroupRule says which keys a batch may write together. Left empty, each key is its own group.
// +kubebuilder:validation:XValidation:rule=`self.?delimiter.orValue("") == "" ? self.?fields.orValue(0) == 0 : self.?fields.orValue(0) > 0 && self.?prefixBytes.orValue(0) == 0`,message="give either delimiter and fields, or prefixBytes"
// +kubebuilder:validation:XValidation:rule=`self == oldSelf`,message="is fixed at creation"
type GroupRule struct {
	// +kubebuilder:validation:MaxLength=16
	// +kubebuilder:validation:XValidation:rule=`size(bytes(self)) <= 16`,message="is longer than 16 bytes"
	Delimiter string `json:"delimiter,omitempty"`
	// A group is the keys that share this many fields.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=8192
	Fields int32 `json:"fields,omitempty"`
	// A group is the keys that share this many bytes.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=8192
	PrefixBytes int32 `json:"prefixBytes,omitempty"`
}

// SplitRule says when a shard splits.
type SplitRule struct {
	// Left out, 512MiB.
	// +kubebuilder:validation:XValidation:rule=`type(self) == int ? self >= 65536 : !quantity(self.upperAscii().replace(' ', "").replace('B', "").replace('I', 'i').replace('K', 'k').replace('ki', 'Ki')).isLessThan(quantity('64Ki'))`,message="must be at least 64KiB: write it like 512MiB"
	Size Size `json:"size,omitempty"`
	// Left out, 50,000.
	// +kubebuilder:validation:Minimum=1
	CallsPerSecond int64 `json:"callsPerSecond,omitempty"`
}

// Quota bounds the whole keyspace. What is left out has no bound.
type Quota struct {
	// +kubebuilder:validation:Minimum=1
	CallsPerSecond int64 `json:"callsPerSecond,omitempty"`
	// +kubebuilder:validation:XValidation:rule=`type(self) == int ? self >= 1024 : !quantity(self.upperAscii().replace(' ', "").replace('B', "").replace('I', 'i').replace('K', 'k').replace('ki', 'Ki')).isLessThan(quantity('1Ki'))`,message="must be at least 1KiB: write it like 50MiB"
	BytesPerSecond Size `json:"bytesPerSecond,omitempty"`
	// +kubebuilder:validation:XValidation:rule=`type(self) == int ? self >= 1048576 : !quantity(self.upperAscii().replace(' ', "").replace('B', "").replace('I', 'i').replace('K', 'k').replace('ki', 'Ki')).isLessThan(quantity('1Mi'))`,message="must be at least 1MiB: write it like 100GiB"
	Size Size `json:"size,omitempty"`
}

// KeyspaceStatus is the keyspace as its cluster has it.
type KeyspaceStatus struct {
	Bound    `json:",inline"`
	Replicas int32 `json:"replicas,omitempty"`
	Shards   int32 `json:"shards,omitempty"`
	// One copy of its keys and values, before compression.
	Size string `json:"size,omitempty"`
}

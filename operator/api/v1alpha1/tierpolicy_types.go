package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// TierPolicy says where data should lie. It is the document that `kaiso apply` takes.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=kaiso
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Nodes,type=integer,JSONPath=`.status.rollout.nodes`
// +kubebuilder:printcolumn:name=Updated,type=integer,JSONPath=`.status.rollout.updatedNodes`
// +kubebuilder:printcolumn:name=Waves,type=integer,JSONPath=`.status.rollout.waves`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule=`self.metadata.name.matches('^[a-z0-9][a-z0-9-]{0,62}$')`,message="metadata.name has 1 to 63 of a-z, 0-9 and -"
type TierPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:default={}
	Spec   TierPolicySpec   `json:"spec"`
	Status TierPolicyStatus `json:"status,omitzero"`
}

// TierPolicyList is a list of them.
// +kubebuilder:object:root=true
type TierPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []TierPolicy `json:"items"`
}

// TierPolicySpec fixes only what it sets. The rest stays automatic.
// +kubebuilder:validation:XValidation:rule=`!has(self.keyspaceSelector) || self.?log.?tier.orValue("") == ""`,fieldPath=".log",message="is a whole node's setting: move it to a policy without keyspaceSelector"
// +kubebuilder:validation:XValidation:rule=`!has(self.keyspaceSelector) || !has(self.migrationRate)`,fieldPath=".migrationRate",message="is a whole node's setting: move it to a policy without keyspaceSelector"
// +kubebuilder:validation:XValidation:rule=`!has(self.keyspaceSelector) || !has(self.overflowSize)`,fieldPath=".overflowSize",message="is a whole node's setting: move it to a policy without keyspaceSelector"
// +kubebuilder:validation:XValidation:rule=`!has(self.keyspaceSelector) || !has(self.tiers) || self.tiers.all(t, !has(t.cacheSize) && t.?migrateBelowFreePercent.orValue(0) == 0)`,fieldPath=".tiers",message="cacheSize and the free-space marks are a whole node's settings: move them to a policy without keyspaceSelector"
// +kubebuilder:validation:XValidation:rule=`has(self.keyspaceSelector) || !has(self.keyspacePriority)`,fieldPath=".keyspacePriority",message="is a keyspace's setting: add keyspaceSelector, where {} selects every keyspace"
// +kubebuilder:validation:XValidation:rule=`has(self.keyspaceSelector) || !has(self.placement)`,fieldPath=".placement",message="is a keyspace's setting: add keyspaceSelector, where {} selects every keyspace"
// +kubebuilder:validation:XValidation:rule=`has(self.keyspaceSelector) || !has(self.tiers) || self.tiers.all(t, !has(t.maxSharePercent) && t.?minSharePercent.orValue(0) == 0)`,fieldPath=".tiers",message="shares are a keyspace's settings: add keyspaceSelector, where {} selects every keyspace"
type TierPolicySpec struct {
	// The nodes that it shapes, by their pools' labels and kaiso.dev/pool. Left out, every node.
	NodeSelector *Selector `json:"nodeSelector,omitempty"`
	// Set, even to {}, it makes this a policy for keyspaces.
	KeyspaceSelector *Selector `json:"keyspaceSelector,omitempty"`
	// Where policies overlap, the highest wins, and then the first name.
	// +kubebuilder:default=0
	Priority int32   `json:"priority,omitempty"`
	Log      LogRule `json:"log,omitzero"`
	// +listType=map
	// +listMapKey=level
	// +kubebuilder:validation:MaxItems=7
	Levels []LevelRule `json:"levels,omitempty"`
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=16
	Tiers []TierRule `json:"tiers,omitempty"`
	// The most bytes a second that a node migrates. Left out, 256MiB.
	// +kubebuilder:validation:XValidation:rule=`type(self) == int ? self >= 1048576 : !quantity(self.upperAscii().replace(' ', "").replace('B', "").replace('I', 'i').replace('K', 'k').replace('ki', 'Ki')).isLessThan(quantity('1Mi'))`,message="must be at least 1MiB"
	MigrationRate Size `json:"migrationRate,omitempty"`
	// The most that a node takes past a write stall. 0 turns that off. Left out, a quarter of its largest tier, up to 16GiB.
	OverflowSize Size `json:"overflowSize,omitempty"`
	// How many times a keyspace's gain counts when the fast tier is divided. Left out, 1.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100
	KeyspacePriority int32          `json:"keyspacePriority,omitempty"`
	Placement        *PlacementRule `json:"placement,omitempty"`
}

// Selector is that of Kubernetes: all of its terms must hold.
type Selector struct {
	MatchLabels Labels `json:"matchLabels,omitempty"`
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:XValidation:rule=`self.map(e, has(e.values) ? size(e.values) : 0).sum() <= 256`,message="a selector lists at most 256 values"
	MatchExpressions []Requirement `json:"matchExpressions,omitempty"`
}

// Requirement is one term of a selector.
// +kubebuilder:validation:XValidation:rule=`(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)`,fieldPath=".values",message="In and NotIn need values, and Exists and DoesNotExist take none"
type Requirement struct {
	// +required
	// +kubebuilder:validation:Pattern=`^([a-z0-9][a-z0-9.-]{0,252}/)?[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?$`
	Key string `json:"key"`
	// +required
	// +kubebuilder:validation:Enum=In;NotIn;Exists;DoesNotExist
	Operator string `json:"operator"`
	// +kubebuilder:validation:MaxItems=256
	Values []LabelValue `json:"values,omitempty"`
}

// LogRule places new files of the commit log.
type LogRule struct {
	// +kubebuilder:validation:MaxLength=64
	Tier string `json:"tier,omitempty"`
}

// LevelRule pins a level to a tier, or sets its compression.
// +kubebuilder:validation:XValidation:rule=`self.?tier.orValue("") != "" || has(self.compression)`,message="give a tier, a compression or both"
type LevelRule struct {
	// L6 is every shard's last level, and L5 is about a tenth of it.
	// +required
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=6
	Level int32 `json:"level"`
	// +kubebuilder:validation:MaxLength=64
	Tier string `json:"tier,omitempty"`
	// +kubebuilder:validation:Enum=none;lz4;zstd
	Compression string `json:"compression,omitempty"`
}

// TierRule bounds the use of one tier.
// +kubebuilder:validation:XValidation:rule=`(self.?migrateBelowFreePercent.orValue(0) == 0) == (self.?forceBelowFreePercent.orValue(0) == 0) && self.?forceBelowFreePercent.orValue(0) <= self.?migrateBelowFreePercent.orValue(0)`,message="give both marks or neither, with forceBelowFreePercent <= migrateBelowFreePercent"
// +kubebuilder:validation:XValidation:rule=`self.?minSharePercent.orValue(0) <= self.?maxSharePercent.orValue(100)`,message="give shares with minSharePercent <= maxSharePercent"
type TierRule struct {
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=64
	Name string `json:"name"`
	// The most bytes of cached copies. 0 turns the tier's cache off.
	// +kubebuilder:validation:XValidation:rule=`type(self) != int || self >= 0`,message="must not be negative"
	CacheSize Size `json:"cacheSize,omitempty"`
	// Files move down while less than this is free. Left out, 5.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=99
	MigrateBelowFreePercent int32 `json:"migrateBelowFreePercent,omitempty"`
	// Below this they ignore the rate limit. Left out, 2.
	// +kubebuilder:validation:Minimum=0
	ForceBelowFreePercent int32 `json:"forceBelowFreePercent,omitempty"`
	// Up to this much of the tier, no other keyspace displaces this one.
	// +kubebuilder:validation:Minimum=0
	MinSharePercent int32 `json:"minSharePercent,omitempty"`
	// Past this much of the tier, the keyspace's files go to slower ones.
	// +kubebuilder:validation:Maximum=100
	MaxSharePercent *int32 `json:"maxSharePercent,omitempty"`
}

// PlacementRule says where a keyspace's replicas go.
type PlacementRule struct {
	NodeSelector *Selector `json:"nodeSelector,omitempty"`
	// +kubebuilder:validation:MaxLength=256
	LeaderZone string `json:"leaderZone,omitempty"`
}

// TierPolicyStatus is the policy as its cluster has it.
type TierPolicyStatus struct {
	Bound   `json:",inline"`
	Rollout *Rollout `json:"rollout,omitempty"`
}

// Rollout is how far a policy's latest change has come.
type Rollout struct {
	// The waves begun, the canary included.
	Waves int32 `json:"waves"`
	// The nodes that it concerns.
	Nodes int32 `json:"nodes"`
	// Those that have it in force.
	UpdatedNodes int32 `json:"updatedNodes"`
	// Those on which it is on trial.
	TrialNodes int32 `json:"trialNodes"`
}

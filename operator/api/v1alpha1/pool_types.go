package v1alpha1

// RoleCache is the Role of a tier that holds copies alone.
const RoleCache = "cache"

// Pool is a group of nodes with the same tiers.
// +kubebuilder:validation:XValidation:rule=`has(self.agent) && has(self.agent.memory) && has(self.agent.memory.budget) || !has(self.resources) || !has(self.resources.limits) || !('memory' in self.resources.limits) || (type(self.resources.limits['memory']) == int ? self.resources.limits['memory'] >= 671088640 : !quantity(self.resources.limits['memory']).isLessThan(quantity('640Mi')))`,fieldPath=".resources",message="an agent needs a memory limit of at least 640Mi"
type Pool struct {
	// +required
	// +kubebuilder:validation:MaxLength=20
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([a-z0-9-]*[a-z0-9])?$`
	// +kubebuilder:validation:XValidation:rule=`!(self in ['controller', 'etcd'])`,message="other pods have this name"
	Name string `json:"name"`
	// Lowering it drains the newest nodes, and then deletes their pods and claims.
	// +required
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=500
	Nodes int32 `json:"nodes"`
	// What a TierPolicy's nodeSelector sees, beside kaiso.dev/pool.
	Labels Labels `json:"labels,omitempty"`
	// Lets its agents run on a machine that has another of the cluster's, so that one failure may take several replicas.
	ShareMachines bool `json:"shareMachines,omitempty"`
	Scheduling    `json:",inline"`
	Agent         AgentSettings `json:"agent,omitzero"`
	// Fastest first.
	// +required
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=8
	// +kubebuilder:validation:XValidation:rule=`self.exists(t, t.role == 'data')`,message="give at least one tier with the role data"
	// +kubebuilder:validation:XValidation:rule=`oldSelf.all(o, o.role == 'cache' || self.exists(t, t.name == o.name && t.role == 'data'))`,message="a data tier cannot be removed: add a pool without it, and take this one out"
	Tiers []Tier `json:"tiers"`
}

// Tier is one or more like devices of each node, from a storage class or from host paths.
// +kubebuilder:validation:XValidation:rule=`!has(self.hostPaths) || !has(self.storageClassName) && !has(self.devices)`,fieldPath=".hostPaths",message="give either hostPaths, or storageClassName and devices"
// +kubebuilder:validation:XValidation:rule=`oldSelf.role == 'cache' || has(self.storageClassName) == has(oldSelf.storageClassName) && (!has(self.storageClassName) || self.storageClassName == oldSelf.storageClassName) && has(self.hostPaths) == has(oldSelf.hostPaths)`,message="a data tier keeps its storage class or its host paths: add a pool with the new ones, and take this one out"
// +kubebuilder:validation:XValidation:rule=`oldSelf.role == 'cache' || self.?devices.orValue(1) >= oldSelf.?devices.orValue(1) && (!has(oldSelf.hostPaths) || !has(self.hostPaths) || oldSelf.hostPaths.all(p, p in self.hostPaths))`,message="a data tier may gain devices, but not lose them"
// +kubebuilder:validation:XValidation:rule=`oldSelf.role == 'cache' || has(self.hostPaths) || !quantity(self.size.replace('B', "")).isLessThan(quantity(oldSelf.size.replace('B', "")))`,fieldPath=".size",message="a claim cannot shrink"
type Tier struct {
	// Policies use it.
	// +required
	// +kubebuilder:validation:MaxLength=16
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([a-z0-9-]*[a-z0-9])?$`
	Name string `json:"name"`
	// Of each device. Kaiso fills a claim to nine tenths, which leaves room for its file system.
	// +required
	// +kubebuilder:validation:XValidation:rule=`!quantity(self.replace('B', "")).isLessThan(quantity('64Mi'))`,message="must be at least 64MiB"
	Size Capacity `json:"size"`
	// +kubebuilder:default=posix
	// +kubebuilder:validation:Enum=posix;pmem
	Driver string `json:"driver,omitempty"`
	// A cache holds copies alone, so it ties a pod to no machine, and may come back blank.
	// +kubebuilder:default=data
	// +kubebuilder:validation:Enum=data;cache
	// +kubebuilder:validation:XValidation:rule=`self == oldSelf`,message="is fixed: give the new tier another name"
	Role string `json:"role,omitempty"`
	// Reads tables through the page cache, in place of direct I/O.
	Buffered bool `json:"buffered,omitempty"`
	// Accepts tmpfs for data, which a power cut empties.
	AllowVolatile bool `json:"allowVolatile,omitempty"`
	// With neither this nor hostPaths, the default class.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$`
	StorageClassName *string `json:"storageClassName,omitempty"`
	// How many claims each node has. Left out, 1.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=24
	Devices int32 `json:"devices,omitempty"`
	// Folders on each machine, one for each device, that user 65532 may write. Data there keeps a pod on its machine.
	// +listType=set
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=24
	// +kubebuilder:validation:items:MaxLength=256
	// +kubebuilder:validation:items:Pattern=`^(/\.?[^/.][^/]*)+/?$`
	HostPaths []string `json:"hostPaths,omitempty"`
}

// AgentSettings go into the agent's config as they are.
type AgentSettings struct {
	Memory      AgentMemory      `json:"memory,omitzero"`
	Engine      AgentEngine      `json:"engine,omitzero"`
	Replication AgentReplication `json:"replication,omitzero"`
	Log         AgentLog         `json:"log,omitzero"`
	// Leaves devices unmeasured until `kaiso profile`.
	SkipProfiling bool `json:"skipProfiling,omitempty"`
	// Keeps a busy agent from the kernel's batch policy. For nodes whose cores other programs keep busy.
	KeepSchedulingPolicy bool `json:"keepSchedulingPolicy,omitempty"`
}

// AgentMemory bounds the agent's memory.
type AgentMemory struct {
	// Left out, four fifths of the memory limit, if there is one.
	// +kubebuilder:validation:XValidation:rule=`!quantity(self.replace('B', "")).isLessThan(quantity('512Mi'))`,message="must be at least 512MiB"
	Budget Capacity `json:"budget,omitempty"`
}

// AgentEngine tunes RocksDB.
type AgentEngine struct {
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=256
	BackgroundThreads int32    `json:"backgroundThreads,omitempty"`
	MemtableSize      Capacity `json:"memtableSize,omitempty"`
	TableFileSize     Capacity `json:"tableFileSize,omitempty"`
	BaseLevelSize     Capacity `json:"baseLevelSize,omitempty"`
	// How long expired and deleted bytes may stay on disk.
	// +kubebuilder:validation:XValidation:rule=`duration(self) >= duration('1s')`,message="must be at least 1s"
	ReclaimWithin Duration `json:"reclaimWithin,omitempty"`
}

// AgentReplication bounds what it takes to keep replicas.
type AgentReplication struct {
	// +kubebuilder:validation:XValidation:rule=`!quantity(self.replace('B', "")).isLessThan(quantity('1Mi')) && !quantity(self.replace('B', "")).isGreaterThan(quantity('4Gi'))`,message="give 1MiB to 4GiB"
	LogSize Capacity `json:"logSize,omitempty"`
	// The most bytes of snapshots a second.
	// +kubebuilder:validation:XValidation:rule=`!quantity(self.replace('B', "")).isLessThan(quantity('1Mi'))`,message="must be at least 1MiB"
	SnapshotRate Capacity `json:"snapshotRate,omitempty"`
	// The most bytes a second that scrubs read.
	// +kubebuilder:validation:XValidation:rule=`!quantity(self.replace('B', "")).isLessThan(quantity('1Mi'))`,message="must be at least 1MiB"
	ScrubRate Capacity `json:"scrubRate,omitempty"`
}

// AgentLog says what the agent logs.
type AgentLog struct {
	// +kubebuilder:validation:Enum=debug;info;warn;error
	Level string `json:"level,omitempty"`
	// +kubebuilder:validation:Enum=text;json
	Format string `json:"format,omitempty"`
}

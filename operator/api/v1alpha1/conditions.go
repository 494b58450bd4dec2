package v1alpha1

// Alerts and scripts match on the names in this file, so none is ever renamed.

// Annotations that users set.
const (
	// ClusterAnnotation names the cluster of a Keyspace, a TierPolicy or a Backup, where a namespace has several.
	ClusterAnnotation = "kaiso.dev/cluster"
	// DeletionPolicyAnnotation, set to Delete on a Keyspace, deletes its data with it.
	DeletionPolicyAnnotation = "kaiso.dev/deletion-policy"
	// ReplaceAnnotation, set to "true" on an agent's pod, retires its node and volumes for a new one.
	ReplaceAnnotation = "kaiso.dev/replace"
)

// The types of conditions. Every kind has Ready.
const (
	ConditionReady = "Ready"
	// ConditionProgressing says that a cluster's nodes are not yet those of its spec.
	ConditionProgressing = "Progressing"
	// ConditionDisruptable says that one of a cluster's agents may be evicted.
	ConditionDisruptable = "Disruptable"
	// ConditionSucceeded is the outcome of a Backup's latest run.
	ConditionSucceeded = "Succeeded"
)

// Reasons that several kinds share.
const (
	ReasonServing               = "Serving"
	ReasonShardsUnavailable     = "ShardsUnavailable"
	ReasonControllerUnreachable = "ControllerUnreachable"
	ReasonNoCluster             = "NoCluster"
	ReasonRefused               = "Refused"
	ReasonOperatorError         = "OperatorError"
)

// Reasons of a KaisoCluster.
const (
	ReasonForeignEtcd    = "ForeignEtcd"
	ReasonNodeDown       = "NodeDown"
	ReasonNodeStranded   = "NodeStranded"
	ReasonNodeStarting   = "NodeStarting"
	ReasonShardsDegraded = "ShardsDegraded"
	ReasonHealthy        = "Healthy"
	ReasonGrowing        = "Growing"
	ReasonDraining       = "Draining"
	ReasonRetiring       = "Retiring"
	ReasonUpdating       = "Updating"
	ReasonSettled        = "Settled"
)

// Reasons of a TierPolicy.
const (
	ReasonRollingOut = "RollingOut"
	ReasonRolledOut  = "RolledOut"
	ReasonHalted     = "Halted"
	ReasonRolledBack = "RolledBack"
	ReasonUnmet      = "Unmet"
)

// Reasons of a Backup.
const (
	ReasonScheduled    = "Scheduled"
	ReasonSuspended    = "Suspended"
	ReasonRunCompleted = "RunCompleted"
	ReasonRunFailed    = "RunFailed"
)

package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Backup copies a keyspace on a schedule, by running `kaiso backup` in Jobs.
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=kaiso
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name=Keyspace,type=string,JSONPath=`.spec.keyspace`
// +kubebuilder:printcolumn:name=Schedule,type=string,JSONPath=`.spec.schedule`
// +kubebuilder:printcolumn:name=Succeeded,type=string,JSONPath=`.status.conditions[?(@.type=="Succeeded")].status`
// +kubebuilder:printcolumn:name=Last-Success,type=date,JSONPath=`.status.lastSuccessTime`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule=`self.metadata.name.matches('^[a-z0-9][a-z0-9-]{0,44}$')`,message="metadata.name has 1 to 45 of a-z, 0-9 and -"
type Backup struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +required
	Spec   BackupSpec   `json:"spec"`
	Status BackupStatus `json:"status,omitzero"`
}

// BackupList is a list of them.
// +kubebuilder:object:root=true
type BackupList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Backup `json:"items"`
}

// BackupSpec says what is copied, when and where to.
type BackupSpec struct {
	// +kubebuilder:default=default
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`
	Keyspace string `json:"keyspace,omitempty"`
	// Five fields of cron, in numbers and UTC, or @hourly, @daily, @weekly or @monthly.
	// +required
	// +kubebuilder:validation:MaxLength=128
	// +kubebuilder:validation:XValidation:rule=`self in ['@hourly', '@daily', '@weekly', '@monthly'] || size(self.split(' ')) == 5 && ['[0-5]?[0-9]', '[01]?[0-9]|2[0-3]', '0?[1-9]|[12][0-9]|3[01]', '0?[1-9]|1[0-2]', '[0-6]'].all(i, n, (self.split(' ')[i] + ',').matches('^(([*]|(' + n + ')(-(' + n + '))?)(/[1-9][0-9]?)?,)+$'))`,message="write minute, hour, day, month and weekday (0 to 6) as in 30 2 * * *, or use @hourly, @daily, @weekly or @monthly"
	Schedule string `json:"schedule"`
	// Starts no more runs.
	Suspend bool `json:"suspend,omitempty"`
	// +required
	Destination Destination `json:"destination"`
	// How many of the keyspace's backups stay in the destination.
	// +kubebuilder:default=7
	// +kubebuilder:validation:Minimum=1
	Keep int32 `json:"keep,omitempty"`
	// The most bytes a second that a run reads.
	// +kubebuilder:validation:XValidation:rule=`!quantity(self.replace('B', "")).isLessThan(quantity('1Mi'))`,message="must be at least 1MiB"
	Rate      Capacity                    `json:"rate,omitempty"`
	Resources corev1.ResourceRequirements `json:"resources,omitzero"`
}

// Destination is a bucket or a volume.
// +kubebuilder:validation:XValidation:rule=`has(self.s3) != has(self.claimName)`,message="give either s3 or claimName"
type Destination struct {
	S3 *Bucket `json:"s3,omitempty"`
	// A PersistentVolumeClaim, in whose folder kaiso-backups they go.
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$`
	ClaimName string `json:"claimName,omitempty"`
}

// Bucket is a place in S3, or in a store with its API.
type Bucket struct {
	// s3://BUCKET/PREFIX
	// +required
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:Pattern=`^s3://[a-z0-9][a-z0-9.-]{1,61}[a-z0-9](/[^$]*)?$`
	URL string `json:"url"`
	// A Secret with AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, and where needed AWS_REGION and AWS_ENDPOINT_URL.
	// +required
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$`
	SecretName string `json:"secretName"`
}

// BackupStatus is how the runs have gone.
type BackupStatus struct {
	Bound           `json:",inline"`
	LastSuccessTime *metav1.Time `json:"lastSuccessTime,omitempty"`
}

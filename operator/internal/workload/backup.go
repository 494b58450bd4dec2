package workload

import (
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kaiso.dev/kaiso/operator/api/v1alpha1"
	"kaiso.dev/kaiso/operator/internal/plan"
)

// BackupLabel names the Backup that a Job runs for.
const BackupLabel = "kaiso.dev/backup"

const backupFolder = "/var/backups/kaiso"

// bucketVariables are all that a Backup's Secret may set in a process that has the admin's certificate.
var bucketVariables = []string{"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_REGION", "AWS_ENDPOINT_URL"}

// Backup returns the CronJob that runs `kaiso backup`.
func (c Cluster) Backup(b *v1alpha1.Backup) *batchv1.CronJob {
	pod, container := c.pod(c.Spec.Controller.Scheduling), c.container(backup, b.Spec.Resources, "kaiso", "backup")
	if bucket := b.Spec.Destination.S3; bucket != nil {
		container.Args = []string{bucket.URL}
		for _, name := range bucketVariables {
			// A run that lacks one fails and says so. A pod that waited for it would hold up all later runs.
			container.Env = append(container.Env, corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{
				LocalObjectReference: corev1.LocalObjectReference{Name: bucket.SecretName}, Key: name, Optional: new(true),
			}}})
		}
	} else {
		container.Args = []string{backupFolder + "/kaiso-backups"}
		claim := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: b.Spec.Destination.ClaimName}
		mount(&pod, "backups", backupFolder, corev1.VolumeSource{PersistentVolumeClaim: claim}, &container)
	}
	container.Args = append(container.Args, "--keyspace="+b.Spec.Keyspace, fmt.Sprint("--keep=", b.Spec.Keep))
	if b.Spec.Rate != "" {
		container.Args = append(container.Args, "--rate="+string(b.Spec.Rate))
	}
	admin := c.logIn(&container)
	c.mountSecrets(&pod, &container, c.project(Agent, CAKey, "ca.crt"), admin)
	pod.Containers, pod.RestartPolicy = []corev1.Container{container}, corev1.RestartPolicyNever

	meta := c.Meta(b.Name+"-backup", backup)
	meta.Labels[BackupLabel] = b.Name
	owner := &meta.OwnerReferences[0]
	owner.Kind, owner.Name, owner.UID = "Backup", b.Name, b.UID
	labelled := metav1.ObjectMeta{Labels: meta.Labels}
	return &batchv1.CronJob{ObjectMeta: meta, Spec: batchv1.CronJobSpec{
		Schedule: b.Spec.Schedule, TimeZone: new("Etc/UTC"), Suspend: &b.Spec.Suspend, ConcurrencyPolicy: batchv1.ForbidConcurrent,
		JobTemplate: batchv1.JobTemplateSpec{ObjectMeta: labelled, Spec: batchv1.JobSpec{
			BackoffLimit: new(int32(2)), Template: corev1.PodTemplateSpec{ObjectMeta: labelled, Spec: pod},
		}},
	}}
}

// DescribeRuns notes a Backup's last success, and returns the outcome of the run that ended last. Before any, that has no reason.
func DescribeRuns(b *v1alpha1.Backup, jobs []batchv1.Job) (outcome plan.Verdict) {
	var latest metav1.Time
	for _, job := range jobs {
		for _, condition := range job.Status.Conditions {
			completed, at := condition.Type == batchv1.JobComplete, condition.LastTransitionTime
			if condition.Status != corev1.ConditionTrue || !completed && condition.Type != batchv1.JobFailed {
				continue
			}
			if last := b.Status.LastSuccessTime; completed && (last == nil || last.Before(&at)) {
				b.Status.LastSuccessTime = &at
			}
			switch {
			case at.Before(&latest):
			case completed:
				latest, outcome = at, plan.Verdict{Holds: true, Reason: v1alpha1.ReasonRunCompleted, Message: "job/" + job.Name + " made a backup"}
			default:
				latest, outcome = at, plan.Verdict{Reason: v1alpha1.ReasonRunFailed, Message: "`kubectl logs job/" + job.Name + "` says why it failed"}
			}
		}
	}
	return outcome
}

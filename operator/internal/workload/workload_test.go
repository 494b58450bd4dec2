package workload

import (
	"slices"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kaiso.dev/kaiso/operator/api/v1alpha1"
	"kaiso.dev/kaiso/operator/internal/plan"
)

var cluster = Cluster{&v1alpha1.KaisoCluster{}}

func TestDataOnAHostPathKeepsItsMachineForOnePod(t *testing.T) {
	onHost := func(role string) []v1alpha1.Tier {
		return []v1alpha1.Tier{{Name: "a", Size: "1Gi", Role: role, HostPaths: []string{"/a"}}}
	}
	roster := plan.Roster{
		Pools: []v1alpha1.Pool{{Name: "data", Tiers: onHost("data")}, {Name: "cache", Tiers: onHost(v1alpha1.RoleCache)}},
		Members: []plan.Member{
			{Pool: "data", Machine: "m0"}, {Pool: "data"}, {Pool: "cache", Machine: "m2"}, {Pool: "data", Machine: "m3", State: plan.Retiring},
		},
	}
	for i, want := range []string{"In m0", "NotIn m0", "NotIn m0", "In m3"} {
		m := roster.Members[i]
		pod := cluster.Node(roster.Pool(m), m).Place(roster, m)
		got := pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms[0].MatchFields
		if len(got) != 1 || string(got[0].Operator)+" "+got[0].Values[0] != want {
			t.Errorf("%v: got %v, want %s", m, got, want)
		}
	}
}

func TestAChangeOfConfigOutdatesAPodAndOneOfSizeDoesNot(t *testing.T) {
	pod := cluster.Node(v1alpha1.Pool{Nodes: 3}, plan.Member{}).Pod
	if cluster.Node(v1alpha1.Pool{Nodes: 4}, plan.Member{}).Outdated(pod) ||
		!cluster.Node(v1alpha1.Pool{Nodes: 3, Agent: v1alpha1.AgentSettings{SkipProfiling: true}}, plan.Member{}).Outdated(pod) {
		t.Fail()
	}
}

func TestACrashIsQuoted(t *testing.T) {
	pod := &corev1.Pod{Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{
		Name: "agent", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Message: "back-off"}},
		LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 2, Message: "a log line\nthe cause\n"}},
	}}}}
	if got := Observe(pod, time.Now()); got.Trouble != "the container agent failed: the cause" || got.Stranded {
		t.Errorf("%+v", got)
	}
}

func TestABackupToABucketGetsOnlyItsCredentials(t *testing.T) {
	backup := &v1alpha1.Backup{Spec: v1alpha1.BackupSpec{
		Keyspace: "k", Keep: 3, Destination: v1alpha1.Destination{S3: &v1alpha1.Bucket{URL: "s3://b/p", SecretName: "keys"}},
	}}
	got := cluster.Backup(backup).Spec.JobTemplate.Spec.Template.Spec.Containers[0]
	if !slices.Equal(got.Args, []string{"s3://b/p", "--keyspace=k", "--keep=3"}) || got.EnvFrom != nil {
		t.Fatalf("%+v", got)
	}
	if first := got.Env[0]; first.Name != "AWS_ACCESS_KEY_ID" || first.ValueFrom.SecretKeyRef.Name != "keys" || first.ValueFrom.SecretKeyRef.Key != first.Name {
		t.Errorf("%+v", first)
	}
}

func TestTheRunThatEndedLastGivesTheOutcome(t *testing.T) {
	job := func(kind batchv1.JobConditionType, second int64) batchv1.Job {
		return batchv1.Job{Status: batchv1.JobStatus{Conditions: []batchv1.JobCondition{
			{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Unix(second, 0)},
		}}}
	}
	backup := &v1alpha1.Backup{}
	got := DescribeRuns(backup, []batchv1.Job{job(batchv1.JobComplete, 2), job(batchv1.JobFailed, 3), job(batchv1.JobComplete, 1), {}})
	if got.Reason != v1alpha1.ReasonRunFailed || backup.Status.LastSuccessTime.Unix() != 2 {
		t.Errorf("got %v, %v", got, backup.Status)
	}
}

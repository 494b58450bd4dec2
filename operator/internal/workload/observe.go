package workload

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"kaiso.dev/kaiso/operator/api/v1alpha1"
	"kaiso.dev/kaiso/operator/internal/plan"
)

// Outdated tells whether a pod differs from the one that would be made now.
func (n Node) Outdated(pod *corev1.Pod) bool {
	return pod.Annotations[revisionAnnotation] != n.Pod.Annotations[revisionAnnotation]
}

// Observe says what matters of a pod, but for whether it is outdated.
func Observe(pod *corev1.Pod, now time.Time) plan.Pod {
	seen := plan.Pod{
		Machine: pod.Spec.NodeName, Terminating: pod.DeletionTimestamp != nil,
		Ended:   pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded,
		Replace: pod.Annotations[v1alpha1.ReplaceAnnotation] == "true",
	}
	running := len(pod.Status.ContainerStatuses) > 0 && pod.Status.ContainerStatuses[0].Ready
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		seen.Trouble = cmp.Or(seen.Trouble, troubleOf(container))
	}
	for _, condition := range pod.Status.Conditions {
		switch holds := condition.Status == corev1.ConditionTrue; {
		case condition.Type == corev1.PodReady && holds:
			seen.ReadySince = condition.LastTransitionTime.Time
		// Only the control plane calls a pod unready while the kubelet's last word is that its containers are ready.
		case condition.Type == corev1.PodReady && running:
			seen.Stranded, seen.Trouble = true, "its machine does not answer"
		case condition.Type == corev1.PodScheduled && condition.Reason == corev1.PodReasonUnschedulable:
			cause, _, _ := strings.Cut(condition.Message, " preemption:")
			seen.Stranded, seen.Trouble = true, "its pod is pending, since "+strings.TrimSuffix(cause, ".")
		}
	}
	if seen.Terminating && now.After(pod.DeletionTimestamp.Time) {
		seen.Stranded, seen.Trouble = true, "its pod was deleted, and its machine has not confirmed that"
	}
	return seen
}

func troubleOf(container corev1.ContainerStatus) string {
	waiting, last := container.State.Waiting, cmp.Or(container.State.Terminated, container.LastTerminationState.Terminated)
	switch {
	case container.Ready || container.State.Running != nil:
	case last != nil && last.ExitCode != 0:
		message := strings.TrimSpace(last.Message)
		return "the container " + container.Name + " failed: " + cmp.Or(message[strings.LastIndex(message, "\n")+1:], last.Reason)
	case waiting != nil && waiting.Message != "":
		return waiting.Reason + ": " + waiting.Message
	}
	return ""
}

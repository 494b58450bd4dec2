package k8s_test

import (
	"fmt"
	"strings"
	"testing"

	"kaiso.dev/kaiso/e2e/rig"
	"kaiso.dev/kaiso/internal/localetcd"
	"kaiso.dev/kaiso/operator/api/v1alpha1"
)

func (r *release) backup(t *testing.T) {
	r.apply(t, `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: vault},
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`)
	r.apply(t, document("Backup", "name: nightly", "keyspace: orders, schedule: 30 2 29 2 *, keep: 2, rate: 100MiB, destination: {claimName: vault}"))
	r.await(t, "Backup", "nightly", v1alpha1.ConditionReady, v1alpha1.ReasonScheduled)
	rig.Must(t, lacks(r.kubectl(t, "get", "cronjob", "nightly-backup"), "30 2 29 2 *"))
	r.kubectl(t, "create", "job", "now", "--from=cronjob/nightly-backup")
	r.await(t, "Backup", "nightly", v1alpha1.ConditionSucceeded, v1alpha1.ReasonRunCompleted, "job/now")

	pod := strings.Fields(r.kubectl(t, "get", "pods", "--selector=job-name=now", "--field-selector=status.phase=Succeeded", "--no-headers"))[0]
	folder := r.Path(namespace, pod, "/var/backups/kaiso/kaiso-backups")
	r.kubectl(t, "delete", "backup", "nightly")
	r.awaitGone(t, "cronjobs", "nightly")
	_, err := r.Exec(namespace, "kv-controller-0", "kaiso", "restore", folder, "--keyspace=restored", "--timeout=2m")
	rig.Must(t, err)
	r.verify(t, "restored")
}

func (r *release) deletion(t *testing.T) {
	r.apply(t, document("Keyspace", "name: scratch, annotations: {kaiso.dev/deletion-policy: Delete}", ""))
	r.await(t, "Keyspace", "scratch", v1alpha1.ConditionReady, v1alpha1.ReasonServing)
	r.kubectl(t, "delete", "keyspace", "scratch", "orders", patience)
	for _, record := range r.status(t).Keyspaces {
		if deleted := record.PurgeAt != nil; deleted != (record.Keyspace.Name == "scratch") {
			t.Errorf("found %v", record)
		}
	}

	// A second cluster, with an etcd of the user's own and no TLS.
	etcd, err := localetcd.Start(t.TempDir(), localetcd.AnyPort)
	rig.Must(t, err)
	defer etcd.Close()
	spec := fmt.Sprintf(`image: kaiso, tls: Disabled, etcd: {endpoints: [%q]}, defaultKeyspaceReplicas: 0, controller: {replicas: 1},
  pools: [{name: all, nodes: 1, agent: {skipProfiling: true}, tiers: [{name: disk, size: 1Gi, devices: 2}]}]`, etcd.Endpoint())
	r.apply(t, document("KaisoCluster", "name: plain", spec))
	r.apply(t, document("Keyspace", "name: unsure", ""))
	r.await(t, "Keyspace", "unsure", v1alpha1.ConditionReady, v1alpha1.ReasonNoCluster, v1alpha1.ClusterAnnotation)
	r.kubectl(t, "annotate", "keyspace", "unsure", v1alpha1.ClusterAnnotation+"=plain")
	r.await(t, "Keyspace", "unsure", v1alpha1.ConditionReady, v1alpha1.ReasonServing)

	r.apply(t, document("KaisoCluster", "name: plain", spec+", deletionPolicy: Delete"))
	r.await(t, "KaisoCluster", "plain", v1alpha1.ConditionProgressing, v1alpha1.ReasonSettled)
	r.kubectl(t, "delete", "kaisocluster", "plain")
	r.awaitGone(t, "pods,pvc,configmaps", "plain")
}

package chart_test

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kaiso.dev/kaiso/e2e/kube"
	"kaiso.dev/kaiso/e2e/rig"
	"kaiso.dev/kaiso/internal/certs"
	"kaiso.dev/kaiso/internal/etcdschema"
)

// list returns the namespace's objects of a kind for which the test has no Go type.
func list[Spec any](t *testing.T, k *kube.Cluster, kind string) (specs []Spec) {
	t.Helper()
	var found struct{ Items []struct{ Spec Spec } }
	rig.Must(t, json.Unmarshal([]byte(kubectl(t, k, "get", kind, "--output=json")), &found))
	for _, item := range found.Items {
		specs = append(specs, item.Spec)
	}
	return specs
}

// issueCertificates does what cert-manager would, from nothing but the chart's Certificates.
func issueCertificates(t *testing.T, k *kube.Cluster) {
	type certificate struct {
		SecretName, CommonName string
		IsCA                   bool
		DNSNames, Usages       []string
		Subject                struct{ OrganizationalUnits []certs.Role }
		IssuerRef              struct{ Name string }
	}
	folder := certs.Folder{Path: t.TempDir(), ValidFor: time.Hour}
	_, err := folder.CreateCAs()
	rig.Must(t, err)
	for _, wanted := range list[certificate](t, k, "certificates") {
		if wanted.IsCA {
			continue
		}
		role, files := wanted.Subject.OrganizationalUnits[0], folder.Files(wanted.CommonName)
		if !slices.Contains(wanted.Usages, "client auth") || slices.Contains(wanted.Usages, "server auth") != role.Serves() {
			t.Errorf("%s has the usages %v", wanted.SecretName, wanted.Usages)
		}
		kubectl(t, k, "get", "issuer/"+wanted.IssuerRef.Name)
		_, err := folder.Issue(role, wanted.CommonName, wanted.DNSNames...)
		rig.Must(t, err)
		// The chart's issuers are named as a folder's CAs are, so a wrong one gives a Secret that cannot work.
		ca := filepath.Join(folder.Path, strings.TrimPrefix(wanted.IssuerRef.Name, release+"-")+".crt")
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: wanted.SecretName}, StringData: map[string]string{}}
		for key, path := range map[string]string{"tls.crt": files.Cert, "tls.key": files.Key, "ca.crt": ca} {
			secret.StringData[key], err = certs.ReadFile(path)
			rig.Must(t, err)
		}
		rig.Must(t, k.Client.Create(t.Context(), secret))
	}
}

func installAndFollowNotes(t *testing.T, k *kube.Cluster) {
	notes := helm(t, k, "install", release, kube.Chart(), "--values=testdata/installed.yaml")
	issueCertificates(t, k)
	var printed string
	for line := range strings.Lines(notes) {
		args, isCommand := strings.CutPrefix(strings.TrimSpace(line), "kubectl --namespace "+namespace)
		switch words := strings.Fields(args); {
		case isCommand && words[0] == "wait":
			kubectl(t, k, words...)
		case isCommand && words[0] == "exec":
			// A Service's name follows its pods a moment after they are ready.
			rig.Eventually(t, args, func() (err error) {
				printed, err = k.Exec(namespace, words[1], words[3:]...)
				return err
			})
		}
	}
	if printed != "hello" {
		t.Errorf("the last command printed %q:\n%s", printed, notes)
	}
	kubectl(t, k, "wait", "pods", "--selector=app.kubernetes.io/component in (etcd,operator)", "--for=condition=Ready", "--timeout=10m")
}

func replaceEtcdMember(t *testing.T, k *kube.Cluster) {
	const victim = release + "-etcd-2"
	path := func(name string) string { return k.Path(namespace, release+"-etcd-0", "/etc/kaiso/tls/"+name) }
	keyring, err := certs.OpenClient(certs.Files{CA: path("ca.crt"), Cert: path("tls.crt"), Key: path("tls.key")})
	rig.Must(t, err)
	etcd, err := etcdschema.Connect([]string{victim + "." + release + "-etcd." + namespace + ".svc:2379"}, etcdschema.Secured(keyring))
	rig.Must(t, err)
	defer etcd.Close()
	awaitOtherThan := func(formerID uint64) (id uint64) {
		rig.Eventually(t, victim+" to hold the cluster's records", func() error {
			ctx, cancel := context.WithTimeout(t.Context(), etcdschema.CallTimeout)
			defer cancel()
			records, err := etcd.Get(ctx, "", clientv3.WithPrefix(), clientv3.WithCountOnly())
			if err != nil {
				return err
			}
			members, err := etcd.MemberList(ctx)
			if id = records.Header.MemberId; err == nil && (id == formerID || records.Count == 0 || len(members.Members) != 3) {
				return fmt.Errorf("it is %x, with %d records, among %v", id, records.Count, members.Members)
			}
			return err
		})
		return id
	}
	former := awaitOtherThan(0)
	kubectl(t, k, "delete", "pvc/data-"+victim, "pod/"+victim, "--wait=false")
	awaitOtherThan(former)
}

func uninstall(t *testing.T, k *kube.Cluster) {
	helm(t, k, "uninstall", release)
	rig.Eventually(t, "etcd's pods to go", func() error {
		if pods := kubectl(t, k, "get", "pods", "--selector=app.kubernetes.io/component=etcd", "--output=name"); strings.Contains(pods, "pod/") {
			return fmt.Errorf("there are %s", pods)
		}
		return nil
	})
	// Nothing may be left to delete them later: no owner, and no deletion under way.
	kept := kubectl(t, k, "get", "crds,pvc", "--output=jsonpath={range .items[*]}{.metadata.name}{.metadata.ownerReferences}{.metadata.deletionTimestamp};{end}")
	mustContain(t, kept, "kaisoclusters.kaiso.dev;", "keyspaces.kaiso.dev;", "data-shop-etcd-0;", "data-shop-etcd-1;", "data-shop-etcd-2;")
	if roles := kubectl(t, k, "get", "clusterroles,clusterrolebindings", "--output=name"); strings.Contains(roles, "kaiso") {
		t.Errorf("some of these are the release's: %s", roles)
	}
}

// Package authority is the operator's own pair of CAs. It works on the data of Secrets, and does no I/O.
package authority

import (
	"net"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"kaiso.dev/kaiso/internal/certs"
	"kaiso.dev/kaiso/operator/internal/workload"
)

const (
	caLife          = 10 * 365 * 24 * time.Hour
	certificateLife = 90 * 24 * time.Hour

	// These are the names of the files of `kaiso certs ca`, so that a user's own can be loaded as they are.
	clusterCA = "ca"
	clientCA  = "client-ca"
)

// Data is a Secret's.
type Data = map[string][]byte

// NewCAs makes the cluster's CA and the clients'.
func NewCAs() (Data, error) {
	data := Data{}
	for _, name := range []string{clusterCA, clientCA} {
		pair, err := certs.NewCA(name, caLife)
		if err != nil {
			return nil, err
		}
		data[name+".crt"], data[name+".key"] = pair.Cert, pair.Key
	}
	return data, nil
}

// Holder is a component that needs a certificate.
type Holder struct {
	Component string
	Role      certs.Role
	Hosts     []string
}

// Holders lists a cluster's.
func Holders(c workload.Cluster) []Holder {
	agents, controllers, etcd := c.Host(c.AgentService()), c.Host(c.ControllerService()), c.Host(c.Name+"-etcd")
	etcdHosts := []string{"*." + etcd, etcd}
	for _, endpoint := range c.Spec.Etcd.Endpoints {
		if host, _, err := net.SplitHostPort(endpoint); err == nil && !slices.Contains(etcdHosts, host) {
			etcdHosts = append(etcdHosts, host)
		}
	}
	return []Holder{
		{workload.Agent, certs.Node, []string{"*." + agents, c.Host(c.Name) + ".cluster.local", c.Host(c.Name), c.Name + "." + c.Namespace, c.Name}},
		// localhost is for the dashboard, behind `kubectl port-forward`.
		{workload.Controller, certs.Controller, []string{"*." + controllers, controllers, "localhost"}},
		{workload.Etcd, certs.Etcd, etcdHosts},
		{workload.Admin, certs.Admin, nil},
	}
}

// Renew returns what a holder's Secret should hold, which is what it holds for as long as that is good.
func Renew(cas, present Data, holder Holder, now time.Time) (Data, error) {
	name := clientCA
	if holder.Role.Serves() {
		name = clusterCA
	}
	keys := certs.Files{Cert: name + ".crt", Key: name + ".key"}
	issuer, err := certs.ParseAuthority(keys, certs.Pair{Cert: cas[keys.Cert], Key: cas[keys.Key]})
	if err != nil {
		return nil, err
	}
	held := certs.Pair{Cert: present[corev1.TLSCertKey], Key: present[corev1.TLSPrivateKeyKey]}
	pair, err := issuer.Renew(held, holder.Role, holder.Component, holder.Hosts, certificateLife, now)
	return Data{workload.CAKey: cas[keys.Cert], corev1.TLSCertKey: pair.Cert, corev1.TLSPrivateKeyKey: pair.Key}, err
}

package workload

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"kaiso.dev/kaiso/internal/size"
	"kaiso.dev/kaiso/operator/api/v1alpha1"
	"kaiso.dev/kaiso/operator/internal/agentconfig"
	"kaiso.dev/kaiso/operator/internal/plan"
)

const (
	// MemberLabel names the pod that a claim is for.
	MemberLabel = "kaiso.dev/member"
	// ZoneAnnotation is set on a pod once its machine is in the roster. Its agent does not start before.
	ZoneAnnotation = "kaiso.dev/zone"
	// ConfigVariable holds the config for `kaiso-operator prepare-agent`.
	ConfigVariable = "KAISO_AGENT_CONFIG"

	poolLabel          = "kaiso.dev/pool"
	revisionAnnotation = "kaiso.dev/revision"

	configFolder = "/run/kaiso"
	factsFolder  = "/etc/kaiso/pod"
	tiersFolder  = "/var/lib/kaiso"
)

// Node is the objects of one member.
type Node struct {
	Pod    *corev1.Pod
	Claims []*corev1.PersistentVolumeClaim
}

// Node returns a member's pod and claims. The pod has no StatefulSet, so that any one node can be retired,
// a claim can grow, and a pod can be kept with its host paths.
func (c Cluster) Node(pool v1alpha1.Pool, m plan.Member) Node {
	node := Node{Pod: &corev1.Pod{ObjectMeta: c.Meta(m.Name, Agent), Spec: c.pod(pool.Scheduling)}}
	node.Pod.Labels[poolLabel] = pool.Name
	pod, config := &node.Pod.Spec, c.agentConfig(pool, m)
	pod.Hostname, pod.Subdomain, pod.TopologySpreadConstraints = m.Name, c.AgentService(), c.spread(Agent)

	const configFile = configFolder + "/agent.yaml"
	prepare := c.container("prepare", pool.Resources, "kaiso-operator", "prepare-agent", factsFolder+"/zone", configFile)
	agent := c.server(Agent, pool.Resources, agentPorts, "kaiso-agent", "--config", configFile)
	c.mountSecrets(pod, &agent, c.serverSecrets(Agent)...)
	mount(pod, "config", configFolder, corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}, &prepare, &agent)
	mount(pod, "facts", factsFolder, corev1.VolumeSource{DownwardAPI: &corev1.DownwardAPIVolumeSource{Items: []corev1.DownwardAPIVolumeFile{
		{Path: "zone", FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations['" + ZoneAnnotation + "']"}},
	}}}, &prepare)
	for _, tier := range pool.Tiers {
		config.Tiers = append(config.Tiers, c.mountTier(&node, tier, &prepare, &agent))
	}
	prepare.Env = []corev1.EnvVar{{Name: ConfigVariable, Value: string(encode(config))}}
	pod.InitContainers, pod.Containers, pod.Affinity = []corev1.Container{prepare}, []corev1.Container{agent}, &corev1.Affinity{}
	if !pool.ShareMachines {
		pod.Affinity.PodAntiAffinity = &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{
			{TopologyKey: corev1.LabelHostname, LabelSelector: c.selector(Agent)},
		}}
	}
	node.Pod.Annotations = map[string]string{
		revisionAnnotation: fmt.Sprintf("%.8x", sha256.Sum256(encode(pod))), "kubectl.kubernetes.io/default-container": Agent,
	}
	return node
}

// Place sends a new pod back to its member's machine, and keeps it off those to which others are tied.
// This is no part of the revision, or each pod would be outdated as soon as it was scheduled.
func (n Node) Place(roster plan.Roster, m plan.Member) *corev1.Pod {
	tied := func(m plan.Member) bool {
		keepsDataOnHost := func(tier v1alpha1.Tier) bool { return len(tier.HostPaths) > 0 && tier.Role != v1alpha1.RoleCache }
		return m.Machine != "" && slices.ContainsFunc(roster.Pool(m).Tiers, keepsDataOnHost)
	}
	machine := func(operator corev1.NodeSelectorOperator, name string) []corev1.NodeSelectorRequirement {
		return []corev1.NodeSelectorRequirement{{Key: metav1.ObjectNameField, Operator: operator, Values: []string{name}}}
	}
	affinity := &corev1.NodeAffinity{}
	var required []corev1.NodeSelectorRequirement
	if tied(m) {
		required = machine(corev1.NodeSelectorOpIn, m.Machine)
	} else if m.Machine != "" {
		affinity.PreferredDuringSchedulingIgnoredDuringExecution = []corev1.PreferredSchedulingTerm{
			{Weight: 100, Preference: corev1.NodeSelectorTerm{MatchFields: machine(corev1.NodeSelectorOpIn, m.Machine)}},
		}
	}
	if !tied(m) && !roster.Pool(m).ShareMachines {
		for _, other := range roster.Members {
			if tied(other) && other.State != plan.Retiring {
				required = append(required, machine(corev1.NodeSelectorOpNotIn, other.Machine)...)
			}
		}
	}
	if required != nil {
		affinity.RequiredDuringSchedulingIgnoredDuringExecution = &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: required}}}
	}
	n.Pod.Spec.Affinity.NodeAffinity = affinity
	return n.Pod
}

func (c Cluster) agentConfig(pool v1alpha1.Pool, m plan.Member) agentconfig.Config {
	config := agentconfig.Config{
		AgentSettings: pool.Agent, Name: m.Name, Labels: with(pool.Labels, poolLabel, v1alpha1.LabelValue(pool.Name)), Etcd: c.Spec.Etcd,
		Listen: everywhere(agentPort), Advertise: address(m.Name+"."+c.Host(c.AgentService()), agentPort),
		Metrics: agentconfig.Metrics{Listen: everywhere(metricsPort)}, AllowInsecureNetwork: !c.Secure(),
	}
	if c.Secure() {
		config.TLS = &serverFiles
	}
	if limit := pool.Resources.Limits.Memory().Value(); limit > 0 && config.Memory.Budget == "" {
		config.Memory.Budget = v1alpha1.Capacity(fmt.Sprint(limit*4/5>>20, "MiB"))
	}
	return config
}

func (c Cluster) mountTier(node *Node, tier v1alpha1.Tier, containers ...*corev1.Container) agentconfig.Tier {
	config := agentconfig.Tier{Name: tier.Name, Driver: tier.Driver, Role: tier.Role, AllowVolatile: tier.AllowVolatile, Buffered: tier.Buffered}
	bytes, _ := size.Parse(string(tier.Size)) // The schema allows only what it reads.
	claim := corev1.PersistentVolumeClaimSpec{
		StorageClassName: tier.StorageClassName, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: *resource.NewQuantity(int64(bytes), resource.BinarySI)}},
	}
	for i := range max(len(tier.HostPaths), int(tier.Devices), 1) {
		name := fmt.Sprintf("%s-%d", tier.Name, i)
		path := tiersFolder + "/" + name
		device := agentconfig.Device{Path: path + "/kaiso", Capacity: uint64(bytes) / 10 * 9}
		var source corev1.VolumeSource
		switch {
		case len(tier.HostPaths) > 0:
			source.HostPath = &corev1.HostPathVolumeSource{Path: tier.HostPaths[i], Type: new(corev1.HostPathDirectory)}
			// A folder for each member keeps a retired node's files from its successor.
			device = agentconfig.Device{Path: path + "/" + c.Namespace + "." + node.Pod.Name, Capacity: uint64(bytes)}
		case tier.Role == v1alpha1.RoleCache:
			// A lasting claim on a local disk would tie the pod to that machine.
			source.Ephemeral = &corev1.EphemeralVolumeSource{VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: claim}}
		default:
			meta := c.KeptMeta(node.Pod.Name+"-"+name, Agent)
			meta.Labels[MemberLabel] = node.Pod.Name
			node.Claims = append(node.Claims, &corev1.PersistentVolumeClaim{ObjectMeta: meta, Spec: claim})
			source.PersistentVolumeClaim = &corev1.PersistentVolumeClaimVolumeSource{ClaimName: meta.Name}
		}
		mount(&node.Pod.Spec, name, path, source, containers...)
		config.Devices = append(config.Devices, device)
	}
	return config
}

func encode(value any) []byte {
	text, _ := json.Marshal(value) // Plain data cannot fail.
	return text
}

// Package resource reads and checks Keyspace and TierPolicy documents.
package resource

import (
	"errors"
	"fmt"
	"io"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"kaiso.dev/kaiso/internal/size"
	"kaiso.dev/kaiso/internal/yamldoc"
	kaisov1 "kaiso.dev/kaiso/proto/kaiso/v1"
)

const apiVersion = "kaiso.dev/v1alpha1"

type document[Spec any] struct {
	APIVersion string `yaml:"apiVersion"`
	Kind       string `yaml:"kind"`
	Metadata   struct {
		Name   string            `yaml:"name"`
		Labels map[string]string `yaml:"labels"`
		// These two mean something to Kubernetes only.
		Namespace   string            `yaml:"namespace"`
		Annotations map[string]string `yaml:"annotations"`
	} `yaml:"metadata"`
	Spec Spec `yaml:"spec"`
}

type keyspaceSpec struct {
	Replicas     *uint32 `yaml:"replicas"`
	Engine       string  `yaml:"engine"`
	Partitioning string  `yaml:"partitioning"`
	Groups       struct {
		Delimiter   string `yaml:"delimiter"`
		Fields      uint32 `yaml:"fields"`
		PrefixBytes uint32 `yaml:"prefixBytes"`
	} `yaml:"groups"`
	DefaultTTL    time.Duration `yaml:"defaultTTL"`
	InitialSplits []string      `yaml:"initialSplits"`
	InitialShards *uint32       `yaml:"initialShards"`
	Split         struct {
		Size           *size.Bytes `yaml:"size"`
		CallsPerSecond *uint64     `yaml:"callsPerSecond"`
	} `yaml:"split"`
	Quota quotaSpec `yaml:"quota"`
}

// Read returns a file's resources, all valid. The name is for errors.
func Read(name string, r io.Reader) ([]*kaisov1.Resource, error) {
	documents, err := yamldoc.Read(name, r)
	if err != nil {
		return nil, err
	}
	if len(documents) == 0 {
		return nil, fmt.Errorf("%s holds no Keyspace or TierPolicy", name)
	}
	resources := make([]*kaisov1.Resource, len(documents))
	for i, source := range documents {
		if resources[i], err = convert(source); err != nil {
			return nil, err
		}
	}
	err = Validate(resources)
	if invalid, ok := errors.AsType[*fieldError](err); ok {
		return nil, documents[invalid.index].Errorf(invalid.path, "%s", invalid.problem)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return resources, nil
}

func convert(source yamldoc.Document) (*kaisov1.Resource, error) {
	if version := source.Text("apiVersion"); version != apiVersion {
		return nil, source.Errorf("apiVersion", "found %.64q, but this program reads %s", version, apiVersion)
	}
	switch kind := source.Text("kind"); kind {
	case "Keyspace":
		keyspace, err := convertKeyspace(source)
		return OfKeyspace(keyspace), err
	case "TierPolicy":
		policy, err := convertTierPolicy(source)
		return OfTierPolicy(policy), err
	default:
		return nil, source.Errorf("kind", "found %.64q: use Keyspace or TierPolicy", kind)
	}
}

func convertKeyspace(source yamldoc.Document) (*kaisov1.Keyspace, error) {
	var parsed document[keyspaceSpec]
	if err := source.Decode(&parsed); err != nil {
		return nil, err
	}
	spec := parsed.Spec
	keyspace := &kaisov1.Keyspace{
		Name: parsed.Metadata.Name, Labels: parsed.Metadata.Labels, Engine: spec.Engine,
		Groups: &kaisov1.GroupRule{
			Delimiter: []byte(spec.Groups.Delimiter), Fields: spec.Groups.Fields, PrefixBytes: spec.Groups.PrefixBytes,
		},
		DefaultTtl: durationpb.New(spec.DefaultTTL),
		Split:      &kaisov1.SplitRule{},
	}
	for _, key := range spec.InitialSplits {
		keyspace.InitialSplits = append(keyspace.InitialSplits, []byte(key))
	}
	switch {
	case setToZero(&keyspace.Replicas, spec.Replicas):
		return nil, source.Errorf("spec.replicas", "found 0: use 1, 3 or 5")
	case setToZero(&keyspace.InitialShards, spec.InitialShards):
		return nil, source.Errorf("spec.initialShards", "must be at least 1")
	case setToZero(&keyspace.Split.Bytes, (*uint64)(spec.Split.Size)):
		return nil, source.Errorf("spec.split.size", "%s", smallSplit)
	case setToZero(&keyspace.Split.CallsPerSecond, spec.Split.CallsPerSecond):
		return nil, source.Errorf("spec.split.callsPerSecond", "must be at least 1")
	}
	var fault *fieldError
	if keyspace.Quota, fault = spec.Quota.convert(); fault != nil {
		return nil, source.Errorf(fault.path, "%s", fault.problem)
	}
	switch spec.Partitioning {
	case "", "range":
	case "hash":
		keyspace.Partitioning = kaisov1.Partitioning_PARTITIONING_HASH
	default:
		return nil, source.Errorf("spec.partitioning", "found %.64q: use range or hash", spec.Partitioning)
	}
	filled := WithDefaults(keyspace)
	filled.Replicas = keyspace.Replicas // Its default is the stored count.
	return filled, nil
}

// setToZero sets a field if the document gives it, and tells whether to 0, which a record reads as the default.
func setToZero[T uint32 | uint64](field, given *T) bool {
	if given != nil {
		*field = *given
	}
	return given != nil && *given == 0
}

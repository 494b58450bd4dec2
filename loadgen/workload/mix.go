package workload

import (
	"fmt"
	"slices"
	"strings"
)

// Kind is a kind of operation.
type Kind int

// The kinds.
const (
	Read Kind = iota
	Update
	Insert
	Scan
	ReadModifyWrite
	Kinds // How many there are.
)

func (k Kind) String() string {
	return [Kinds]string{"read", "update", "insert", "scan", "read-modify-write"}[k]
}

// Distribution says which keys operations choose.
type Distribution string

// The distributions.
const (
	Uniform Distribution = "uniform"
	Zipfian Distribution = "zipfian" // P ∝ rank^-0.99, with ranks given to keys at random.
	Latest  Distribution = "latest"  // The same, with the newest record first.
	Hotspot Distribution = "hotspot" // 90% of operations on a contiguous 15% of the keys.
	// OtherHotspot is Hotspot after its range has moved.
	OtherHotspot Distribution = "other-hotspot"
)

// ParseDistribution refuses an unknown name.
func ParseDistribution(name string) (Distribution, error) {
	if !slices.Contains([]Distribution{Uniform, Zipfian, Latest, Hotspot}, Distribution(name)) {
		return "", fmt.Errorf("unknown key distribution %q: choose uniform, zipfian, latest or hotspot", name)
	}
	return Distribution(name), nil
}

// Mix is a workload: the percentage of each kind of operation, and the choice of keys.
type Mix struct {
	Name    string
	Percent [Kinds]int
	Keys    Distribution
}

// YCSB's core workloads, and the mixes that Meta and Nutanix report from production.
var (
	A       = Mix{"ycsb-a", [Kinds]int{Read: 50, Update: 50}, Zipfian}
	B       = Mix{"ycsb-b", [Kinds]int{Read: 95, Update: 5}, Zipfian}
	C       = Mix{"ycsb-c", [Kinds]int{Read: 100}, Zipfian}
	D       = Mix{"ycsb-d", [Kinds]int{Read: 95, Insert: 5}, Latest}
	E       = Mix{"ycsb-e", [Kinds]int{Scan: 95, Insert: 5}, Zipfian}
	F       = Mix{"ycsb-f", [Kinds]int{Read: 50, ReadModifyWrite: 50}, Zipfian}
	Meta    = Mix{"meta", [Kinds]int{Read: 83, Update: 14, Scan: 3}, Zipfian}
	Nutanix = Mix{"nutanix", [Kinds]int{Read: 40, Update: 58, Scan: 2}, Zipfian}

	// Mixes lists those above.
	Mixes = []Mix{A, B, C, D, E, F, Meta, Nutanix}
	// Inserts is the load, a record at a time. Only it can run on an empty data set.
	Inserts = Mix{"load", [Kinds]int{Insert: 100}, Uniform}
)

// ParseMix finds one of Mixes, in any case, with or without its "ycsb-".
func ParseMix(name string) (Mix, error) {
	for _, mix := range Mixes {
		if strings.EqualFold(name, mix.Name) || strings.EqualFold("ycsb-"+name, mix.Name) {
			return mix, nil
		}
	}
	return Mix{}, fmt.Errorf("unknown workload %q: choose a, b, c, d, e, f, meta or nutanix", name)
}

// With returns the mix with another choice of keys.
func (m Mix) With(keys Distribution) Mix {
	m.Keys = keys
	return m
}

// Writes says whether the mix changes the store.
func (m Mix) Writes() bool { return m.Percent[Read]+m.Percent[Scan] < 100 }

func (m Mix) String() string { return m.Name + " " + string(m.Keys) }

// Package features numbers what agents must agree on. A log command or a stored format stays off
// until the cluster's level is raised to its own, so that releases can mix and be rolled back.
package features

// Level is a set of features. Each holds all of those below it.
type Level = uint32

const (
	// First is writes, splits and changes of members, with version 1 of every stored format.
	First Level = 1
	// Supported is the highest level that this release knows.
	Supported = First
)

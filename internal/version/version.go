// Package version tells which build a program is.
package version

import "runtime/debug"

// String is the tag or commit that Go stamped on the build.
func String() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

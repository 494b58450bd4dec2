// Package version tells which build a program is.
package version

import "runtime/debug"

// The Makefile sets it to the chart's appVersion.
var release = "(devel)"

// String is the release, followed by the tag or commit if Go stamped one on the build.
func String() string {
	info, ok := debug.ReadBuildInfo()
	if !ok || info.Main.Version == "" || info.Main.Version == "(devel)" {
		return release
	}
	return release + " " + info.Main.Version
}

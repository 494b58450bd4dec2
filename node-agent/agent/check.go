package agent

import (
	"cmp"
	"fmt"
	"net"
	"strconv"
	"time"

	"kaiso.dev/kaiso/internal/etcdschema"
	"kaiso.dev/kaiso/internal/size"
	"kaiso.dev/kaiso/node-agent/raftlog"
)

// fault is what is wrong with one field of a Config.
type fault struct {
	field, problem string
}

func faultf(field, format string, args ...any) *fault {
	return &fault{field, fmt.Sprintf(format, args...)}
}

// check finds the first fault. The storage library checks the rest of the tiers' settings.
func (c Config) check() *fault {
	if _, known := logLevels[c.Log.Level]; !known {
		return faultf("log.level", "%q is not a level: use debug, info, warn or error", c.Log.Level)
	}
	if format := c.Log.Format; format != "" && format != "text" && format != "json" {
		return faultf("log.format", "%q is not a format: use text or json", format)
	}
	if c.Engine.BackgroundThreads < 0 {
		return faultf("engine.backgroundThreads", "%d is negative: give a count, or leave the field out", c.Engine.BackgroundThreads)
	}
	if within := c.Engine.ReclaimWithin; within != 0 && within < time.Second {
		return faultf("engine.reclaimWithin", "%s is too short: give 1s or more", within)
	}
	if logSize := c.Replication.LogSize; logSize != 0 && (logSize < raftlog.LeastBytes || logSize > raftlog.MostBytes) {
		return faultf("replication.logSize", "found %s: give 1MiB to 4GiB", logSize)
	}
	if rate := c.Replication.SnapshotRate; rate != 0 && rate < size.MiB {
		return faultf("replication.snapshotRate", "%s a second is too slow: give 1MiB or more", rate)
	}
	if rate := c.Replication.ScrubRate; rate != 0 && rate < size.MiB {
		return faultf("replication.scrubRate", "%s a second is too slow: give 1MiB or more", rate)
	}
	return cmp.Or(c.Memory.check(), c.checkTiers(), c.checkTLS(), c.checkAddresses())
}

func (c Config) checkTLS() *fault {
	for _, file := range []struct{ field, path string }{{"ca", c.TLS.CA}, {"clientCA", c.TLS.ClientCA}, {"cert", c.TLS.Cert}, {"key", c.TLS.Key}} {
		if file.path == "" && c.secure() {
			return faultf("tls", "%s is missing: TLS needs all of ca, clientCA, cert and key, which `kaiso certs` makes", file.field)
		}
	}
	for _, member := range c.Etcd.Endpoints {
		if err := etcdschema.CheckScheme(member, c.secure()); err != nil {
			return faultf("etcd.endpoints", "%v", err)
		}
	}
	return nil
}

func (c Config) checkTiers() *fault {
	if len(c.Tiers) == 0 {
		return faultf("tiers", "no tier is listed: add one, such as {name: disk, devices: [{path: /var/lib/kaiso, capacity: 100GiB}]}")
	}
	for i, tier := range c.Tiers {
		if len(tier.Devices) == 0 {
			return faultf(fmt.Sprintf("tiers[%d].devices", i), "tier %q has no device: list one with a path and a capacity", tier.Name)
		}
		for j, device := range tier.Devices {
			field := fmt.Sprintf("tiers[%d].devices[%d]", i, j)
			if device.Path == "" {
				return faultf(field+".path", "the path is missing: name a folder on the device")
			}
			if device.Capacity == 0 {
				return faultf(field+".capacity", "the capacity is missing: give the most that Kaiso may store there, such as 100GiB")
			}
		}
	}
	return nil
}

func (c Config) checkListen(field, address, example string) *fault {
	host, _, ok := splitAddress(address)
	if !ok {
		return faultf(field, "%q is not an address: write HOST:PORT, such as %s", address, example)
	}
	if host != "localhost" && !net.ParseIP(host).IsLoopback() && !c.secure() && !c.AllowInsecureNetwork {
		return faultf(field, "%q is not a loopback address, and the agent has no TLS or access control: "+
			"listen on 127.0.0.1, set tls, or set allowInsecureNetwork: true on a network that you trust", address)
	}
	return nil
}

func (c Config) checkAddresses() *fault {
	fault := c.checkListen("listen", cmp.Or(c.Listen, defaultListen), defaultListen)
	if fault == nil && c.Metrics.Listen != "" {
		fault = c.checkListen("metrics.listen", c.Metrics.Listen, "127.0.0.1:7490")
	}
	if fault != nil {
		return fault
	}
	if c.Advertise == "" {
		if host, _, _ := splitAddress(cmp.Or(c.Listen, defaultListen)); isWildcard(host) {
			return faultf("listen", "clients cannot dial %q: set advertise to this machine's HOST:PORT", c.Listen)
		}
		return nil
	}
	if host, port, ok := splitAddress(c.Advertise); !ok || port == 0 || isWildcard(host) {
		return faultf("advertise", "clients cannot dial %q: write this machine's HOST:PORT", c.Advertise)
	}
	return nil
}

func splitAddress(address string) (host string, port uint64, ok bool) {
	host, digits, err := net.SplitHostPort(address)
	if err != nil {
		return "", 0, false
	}
	port, err = strconv.ParseUint(digits, 10, 16)
	return host, port, err == nil
}

func isWildcard(host string) bool {
	return host == "" || net.ParseIP(host).IsUnspecified()
}

// Package checkup tries folders of this machine as an agent would use them. It leaves nothing in them, and is safe
// beside a running agent.
package checkup

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"kaiso.dev/kaiso/internal/size"
	"kaiso.dev/kaiso/placement-controller/overview"
)

const (
	syncs, pageBytes = 9, 4096
	// A trial that takes this long is given up, since a call into a device that hangs cannot be cancelled.
	hangsAfter = time.Minute
)

var fileSystems = map[int64]string{
	unix.EXT4_SUPER_MAGIC: "ext4", unix.XFS_SUPER_MAGIC: "xfs", unix.BTRFS_SUPER_MAGIC: "btrfs", unix.F2FS_SUPER_MAGIC: "f2fs",
	unix.TMPFS_MAGIC: "tmpfs", unix.RAMFS_MAGIC: "ramfs", unix.OVERLAYFS_SUPER_MAGIC: "overlay",
	unix.NFS_SUPER_MAGIC: "nfs", unix.SMB2_SUPER_MAGIC: "smb", unix.CIFS_SUPER_MAGIC: "smb", unix.FUSE_SUPER_MAGIC: "fuse",
}

// trial is what was found of a device.
type trial struct {
	Device
	fileSystem string
	// mount tells file systems apart.
	mount       uint64
	free, holds size.Bytes
	sync        time.Duration
	direct, dax bool
}

func (d Device) String() string {
	if d.Tier == "" {
		return d.Path
	}
	return fmt.Sprintf("%s (tier %s)", d.Path, d.Tier)
}

// Examine has a note for each device, and then for what they share.
func Examine(devices []Device) (notes []overview.Note) {
	var trials []trial
	for _, device := range devices {
		t, ended := &trial{Device: device}, make(chan error, 1)
		go func() { ended <- t.run() }()
		err := fmt.Errorf("it has not answered in %s", hangsAfter)
		select {
		case err = <-ended:
		case <-time.After(hangsAfter):
		}
		if errno, is := errors.AsType[syscall.Errno](err); is {
			err = errno // The rest names a file that is gone.
		}
		if err != nil {
			notes = append(notes, overview.Notef(overview.Critical, "%s cannot be used: %v", device, err).
				Advise("mount the device, create the folder, make room in it, and let the agent's user write there"))
			continue
		}
		trials, notes = append(trials, *t), append(notes, t.notes()...)
	}
	notes = append(notes, sharing(trials)...)
	// With no parameters, a kernel that allows the call only finds fault with them.
	if _, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, 0, 0, 0); errno == unix.ENOSYS || errno == unix.EPERM {
		notes = append(notes, overview.Notef(overview.Info, "io_uring is not allowed here, so batches of reads take one call each").
			Advise("allow it in the container's seccomp profile, or with the sysctl kernel.io_uring_disabled"))
	}
	return notes
}

func (t *trial) run() error {
	file, err := os.CreateTemp(t.Path, ".kaiso-doctor-")
	if err != nil {
		return err
	}
	defer file.Close()
	var system unix.Statfs_t
	var stat unix.Stat_t
	if err := errors.Join(os.Remove(file.Name()), unix.Fstatfs(int(file.Fd()), &system), unix.Fstat(int(file.Fd()), &stat)); err != nil {
		return err
	}
	t.fileSystem = cmp.Or(fileSystems[system.Type], fmt.Sprintf("file system %#x", system.Type))
	t.mount, t.free = stat.Dev, size.Bytes(system.Bavail)*size.Bytes(system.Bsize)
	if t.Capacity > 0 {
		t.holds = bytesIn(t.Path)
	}
	times := make([]time.Duration, syncs)
	for i := range times {
		began := time.Now()
		if _, err := file.Write(make([]byte, pageBytes)); err != nil {
			return err
		}
		if err := file.Sync(); err != nil {
			return err
		}
		times[i] = time.Since(began)
	}
	slices.Sort(times)
	t.sync = times[syncs/2]
	if mapped, err := unix.Mmap(int(file.Fd()), 0, pageBytes, unix.PROT_WRITE, unix.MAP_SHARED_VALIDATE|unix.MAP_SYNC); err == nil {
		t.dax = unix.Munmap(mapped) == nil
	}
	_, err = unix.FcntlInt(file.Fd(), unix.F_SETFL, unix.O_DIRECT)
	t.direct = err == nil
	return nil
}

// bytesIn skips what it cannot read, since a running agent deletes files all the time.
func bytesIn(folder string) (total size.Bytes) {
	_ = filepath.WalkDir(folder+"/", func(_ string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil {
				total += size.Bytes(info.Size())
			}
		}
		return nil
	})
	return total
}

func (t trial) notes() []overview.Note {
	notes := []overview.Note{overview.Notef(overview.OK, "%s is on %s, with %s free; a sync takes %s",
		t.Device, t.fileSystem, t.free, t.sync.Round(time.Microsecond))}
	add := func(severity overview.Severity, fault, advice string) {
		notes = append(notes, overview.Notef(severity, "%s %s", t.Device, fault).Advise("%s", advice))
	}
	inMemory := t.fileSystem == "tmpfs" || t.fileSystem == "ramfs"
	switch {
	case t.Cache:
	case inMemory && t.AllowVolatile:
		add(overview.Info, "lies in memory, and a power cut empties it", "for data that matters, use a real device, or give its tier `role: cache`")
	case inMemory:
		add(overview.Critical, "lies in memory, so the agent refuses it for data", "use a real device, or give its tier `role: cache` or `allowVolatile: true`")
	case t.fileSystem == "overlay":
		add(overview.Warning, "lies in a container's own files, which go when it does", "mount a volume there")
	case slices.Contains([]string{"nfs", "smb", "fuse"}, t.fileSystem):
		add(overview.Warning, "is on a file system whose syncs and locks may not hold", "use a block device with ext4 or xfs")
	}
	switch {
	case inMemory:
	case t.Pmem && !t.dax:
		add(overview.Warning, "is not persistent memory, so the pmem driver falls back to msync", "mount it with `-o dax`, or use `driver: posix`")
	case !t.Pmem && t.dax:
		add(overview.Info, "is persistent memory", "give its tier `driver: pmem`")
	case !t.Pmem && !t.Buffered && !t.direct:
		add(overview.Info, "refuses direct I/O, so it is read through the page cache", "use ext4 or xfs, or accept that with `buffered: true`")
	}
	return notes
}

// sharing judges each file system once.
func sharing(trials []trial) (notes []overview.Note) {
	for i, first := range trials {
		if slices.ContainsFunc(trials[:i], func(t trial) bool { return t.mount == first.mount }) {
			continue
		}
		wanted, room := first.Capacity, first.free+first.holds
		for _, other := range trials[i+1:] {
			if other.mount != first.mount {
				continue
			}
			if wanted, room = wanted+other.Capacity, room+other.holds; other.Tier != first.Tier || other.Tier == "" {
				notes = append(notes, overview.Notef(overview.Warning, "%s and %s are on one file system, so neither is faster", first.Device, other.Device).
					Advise("check that each device is mounted, or make them one tier"))
			}
		}
		if wanted > room {
			notes = append(notes, overview.Notef(overview.Warning, "the file system of %s has room for %s, and the capacities on it come to %s", first.Device, room, wanted).
				Advise("lower `capacity` in the config, or with `kaiso device resize`; or free some space"))
		}
	}
	return notes
}

package bench

import "github.com/prometheus/procfs"

// From this share on, a report warns of it.
const notableStolenShare = 0.05

// processorTimes are zero where they cannot be read, since a row is worth having without them.
func processorTimes() procfs.CPUStat {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return procfs.CPUStat{}
	}
	stat, _ := proc.Stat()
	return stat.CPUTotal
}

// stolenShare is the part of the processors' time that a virtual machine's host kept from it.
func stolenShare(before, after procfs.CPUStat) float64 {
	total := func(t procfs.CPUStat) float64 {
		return t.User + t.Nice + t.System + t.Idle + t.Iowait + t.IRQ + t.SoftIRQ + t.Steal
	}
	passed := total(after) - total(before)
	if passed <= 0 {
		return 0
	}
	return (after.Steal - before.Steal) / passed
}

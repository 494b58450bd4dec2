package store

// #include "kaiso/commit_log.h"
import "C"

import "unsafe"

// CommitLog is the node's append-only sequence of records, in segment files on the scheme's log tier.
// One goroutine at a time may call Append, and any the rest, until Close.
type CommitLog struct {
	handle     *C.kaiso_log
	boundBytes uint64
	appended   C.kaiso_log_place // Here, so that Append allocates nothing.
}

// LogPlace is where a record's bytes are. Segments are numbered in the order of the log.
type LogPlace struct {
	Segment, Offset, SegmentBytes uint64
}

func logPlace(place C.kaiso_log_place) LogPlace {
	return LogPlace{uint64(place.segment), uint64(place.offset), uint64(place.segment_bytes)}
}

// LogPressure says how the last search for a new segment went.
type LogPressure int

// The pressures.
const (
	LogRoomy   LogPressure = C.KAISO_LOG_ROOMY
	LogCramped LogPressure = C.KAISO_LOG_CRAMPED // It had to be smaller than was wanted.
	LogFull    LogPressure = C.KAISO_LOG_FULL    // There is room only for a few small records.
)

// OpenCommitLog gives replay each record in order; its bytes are valid only during the call. A torn tail is
// left out, and any other damage is ErrCorrupt. The bound is lowered to half of the log's device; 0 means a
// quarter of it, and at most 256 MiB. The node must outlive the log.
func (n *Node) OpenCommitLog(boundBytes uint64, replay func(LogPlace, []byte) error) (*CommitLog, error) {
	var handle *C.kaiso_log
	bound := C.uint64_t(boundBytes)
	if err := check(C.kaiso_log_open(n.handle, &bound, &handle)); err != nil {
		return nil, err
	}
	log := &CommitLog{handle: handle, boundBytes: uint64(bound)}
	if err := log.replay(replay); err != nil {
		log.Close()
		return nil, err
	}
	return log, nil
}

func (l *CommitLog) replay(visit func(LogPlace, []byte) error) error {
	var place C.kaiso_log_place
	var record C.kaiso_bytes
	for {
		if err := check(C.kaiso_log_next(l.handle, &place, &record)); err != nil || place.segment == 0 {
			return err
		}
		if err := visit(logPlace(place), unsafe.Slice((*byte)(unsafe.Pointer(record.data)), record.size)); err != nil {
			return err
		}
	}
}

// DiscardCommitLog durably makes the log an empty one, whatever its state. It must not be open.
func (n *Node) DiscardCommitLog() error {
	return check(C.kaiso_log_discard(n.handle))
}

// Close releases the log.
func (l *CommitLog) Close() {
	C.kaiso_log_close(l.handle)
	l.handle = nil
}

// BoundBytes is the room that the node keeps for the log. DropBefore is how to stay within it.
func (l *CommitLog) BoundBytes() uint64 { return l.boundBytes }

// Append makes a record of at most 80 MiB durable, with one sync. A failure is worth another try unless
// State fails too. A record that freesRoom, by letting a segment be dropped, may use room that a full node
// holds back.
func (l *CommitLog) Append(record []byte, freesRoom bool) (LogPlace, error) {
	var frees C.int
	if freesRoom {
		frees = 1
	}
	err := check(C.kaiso_log_append(l.handle, view(record), frees, &l.appended))
	return logPlace(l.appended), err
}

// Read fills the buffer from a segment, unchecked. It must not race with dropping that segment.
func (l *CommitLog) Read(segment, offset uint64, buffer []byte) error {
	return check(C.kaiso_log_read(l.handle, C.uint64_t(segment), C.uint64_t(offset), pointer(buffer), C.size_t(len(buffer))))
}

// IsMapped reports whether a Read of the segment costs no more than its copy.
func (l *CommitLog) IsMapped(segment uint64) bool {
	return C.kaiso_log_is_mapped(l.handle, C.uint64_t(segment)) != 0
}

// DropBefore drops the earlier segments, in the background. A crash may bring them back.
func (l *CommitLog) DropBefore(segment uint64) {
	C.kaiso_log_drop_before(l.handle, C.uint64_t(segment))
}

// State fails for good once a write or sync of a record has, other than for lack of space. It does no I/O.
func (l *CommitLog) State() (LogPressure, error) {
	var pressure C.kaiso_log_pressure
	err := check(C.kaiso_log_state(l.handle, &pressure))
	return LogPressure(pressure), err
}

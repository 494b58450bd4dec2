// The boundary between Kaiso's Go programs and its storage library. It is internal:
// both sides are built together, and it changes with them.
//
// Every function may be called from any thread, except that closing a handle must
// not race with its use. No pointer passed in is kept after the call returns.
#pragma once

#include <stddef.h>  // NOLINT(modernize-deprecated-headers): C reads this too.
#include <stdint.h>  // NOLINT(modernize-deprecated-headers)

#ifdef __cplusplus
extern "C" {
#endif
// NOLINTBEGIN(modernize-use-using,performance-enum-size)

typedef enum {
  KAISO_OK = 0,
  KAISO_NOT_FOUND,
  KAISO_INVALID,      // Bad config or argument. Nothing changed.
  KAISO_NO_SPACE,     // Clears by itself once there is room.
  KAISO_CORRUPT,      // Bytes failed a checksum, or something that must exist is missing.
  KAISO_IO_ERROR,     // After a failed write, the instance takes no more until it is reopened.
  KAISO_BUSY,         // Another process holds the devices, the instance is open, or its overflow is full.
  KAISO_WOULD_BLOCK,  // The key was not read, since that would wait for a slow device.
} kaiso_code;

// On success, `data` is the call's result, if it has one; on failure, a message.
// The caller releases it with free().
typedef struct {
  kaiso_code code;
  char* data;
  size_t size;
} kaiso_result;

typedef struct {
  const char* data;
  size_t size;
} kaiso_bytes;

// A node is one tier set, and the memory and threads that its instances share.
typedef struct kaiso_node kaiso_node;

// `config` is the JSON form of the Go type store.Config.
kaiso_result kaiso_node_open(kaiso_bytes config, kaiso_node** node);
// All of the node's instances must be closed.
void kaiso_node_close(kaiso_node* node);

// Runs one of the node's rare operations by name, with JSON in and out. They are
// listed in src/capi/commands.cc.
kaiso_result kaiso_node_call(kaiso_node* node, kaiso_bytes command, kaiso_bytes arguments);

// Small named documents. A put is atomic, and durable on return.
kaiso_result kaiso_node_put_record(kaiso_node* node, kaiso_bytes name, kaiso_bytes content);
kaiso_result kaiso_node_get_record(kaiso_node* node, kaiso_bytes name);

// An instance is one engine: an ordered map of data keys, and another of state keys.
typedef struct kaiso_instance kaiso_instance;

typedef enum { KAISO_FAIL = 0, KAISO_CREATE_LSM, KAISO_CREATE_VLOG } kaiso_if_absent;

// With KAISO_FAIL, a label that the catalogue does not list is KAISO_NOT_FOUND.
// A listed instance whose files are missing is KAISO_CORRUPT, never an empty one.
kaiso_result kaiso_instance_open(kaiso_node* node, kaiso_bytes label, kaiso_if_absent if_absent,
                                 kaiso_instance** instance);
void kaiso_instance_close(kaiso_instance* instance);
// Like kaiso_node_call, for an instance.
kaiso_result kaiso_instance_call(kaiso_instance* instance, kaiso_bytes command, kaiso_bytes arguments);

typedef enum { KAISO_DATA = 0, KAISO_STATE = 1 } kaiso_space;
typedef enum { KAISO_PUT = 0, KAISO_DELETE, KAISO_DELETE_RANGE } kaiso_write_kind;

// One key of a call. Its bytes lie in a buffer beside the records: the key at
// `offset`, and the value right after it. Times are Unix milliseconds.
typedef struct {
  uint64_t offset;
  uint64_t version;
  int64_t written_at_ms;
  int64_t expires_at_ms;  // 0 means never.
  uint32_t key_size;
  uint32_t value_size;  // A range's end takes the place of the value; empty means no end.
  uint8_t space;        // kaiso_space
  uint8_t kind;         // kaiso_write_kind, in writes.
  uint8_t code;         // kaiso_code, in results. A failed key's value is the message.
  uint8_t tier;         // In a get's results: 1 more than the index of the slowest tier that was read, or 0.
} kaiso_record;

// Applies the writes in order, atomically, and durably on KAISO_OK, or on an unlogged node once
// flushed. After a failure they may or may not have been applied, except that KAISO_INVALID applies
// nothing. Once they are durable, compaction may drop keys that expire at or before `time_ms`.
kaiso_result kaiso_instance_apply(kaiso_instance* instance, const kaiso_record* writes, size_t count, const char* bytes,
                                  int64_t time_ms);

// Fails if the host should accept no more values for now. It does no I/O.
kaiso_result kaiso_instance_refusal(kaiso_instance* instance);

// Reads put keys and values in the caller's `bytes`. When `capacity` is too small, all
// of them are in kaiso_result.data instead, and offsets refer to that.

typedef enum {
  KAISO_READ_NO_WAIT = 1,    // Get: keys that need a slow device come back KAISO_WOULD_BLOCK.
  KAISO_READ_NO_VALUES = 2,  // Leave values out.
  KAISO_READ_REVERSE = 4,    // Scan: from the end of the range.
  KAISO_READ_FLUSHED = 8,    // Get: only what is durable.
} kaiso_read_flag;

// Reads each key; `results` holds `count` records, whose key_size is 0. Expired keys
// are returned like any other. Once the values reach `max_bytes`, the remaining keys
// come back KAISO_BUSY.
kaiso_result kaiso_instance_get(kaiso_instance* instance, const kaiso_record* keys, size_t count, const char* key_bytes,
                                int flags, size_t max_bytes, kaiso_record* results, char* bytes, size_t capacity);

typedef struct {
  size_t count;
  int more;  // The range goes on past the last record.
} kaiso_page;

// Reads [start, end) from one snapshot, until `max_count` records or the record that
// reaches `max_bytes`. An empty `end` means no end.
kaiso_result kaiso_instance_scan(kaiso_instance* instance, int space, kaiso_bytes start, kaiso_bytes end, int flags,
                                 size_t max_bytes, kaiso_record* results, size_t max_count, char* bytes,
                                 size_t capacity, kaiso_page* page);

// These two are of the data keys in [start, end). The second's result is a key.
kaiso_result kaiso_instance_estimate(kaiso_instance* instance, kaiso_bytes start, kaiso_bytes end, uint64_t* bytes);
kaiso_result kaiso_instance_middle(kaiso_instance* instance, kaiso_bytes start, kaiso_bytes end);

// A snapshot is a list of files, in the JSON form of the Go type []store.File, and their bytes one
// after another. These handles are for one thread at a time, and are closed before their node.
typedef struct kaiso_export kaiso_export;
typedef struct kaiso_import kaiso_import;

// Flushes the instance and pins what it holds. The result is the list of files.
kaiso_result kaiso_export_open(kaiso_instance* instance, kaiso_export** out);
// Reads exactly the next `size` bytes.
kaiso_result kaiso_export_read(kaiso_export* out, char* bytes, size_t size);
void kaiso_export_close(kaiso_export* out);

kaiso_result kaiso_import_open(kaiso_node* node, kaiso_bytes label, kaiso_bytes files, kaiso_import** in);
kaiso_result kaiso_import_write(kaiso_import* in, kaiso_bytes bytes);
// Verifies the new instance and lists it, closed. Without this, a close or a crash leaves nothing.
kaiso_result kaiso_import_finish(kaiso_import* in);
void kaiso_import_close(kaiso_import* in);

// NOLINTEND(modernize-use-using,performance-enum-size)
#ifdef __cplusplus
}
#endif

// Between the SDK's types and the wire. Only codec.cc sees Protobuf, whose headers are slow to compile.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "failure.h"
#include "kaiso/load.h"
#include "kaiso/types.h"
#include "routing.h"

namespace kaiso::internal {

// The field number of a request in a Call, and of its response in a Reply.
enum class Method : std::uint8_t {
  kGet = 3,
  kMultiGet,
  kPut,
  kDelete,
  kIncrement,
  kTouch,
  kBatch,
  kDeleteRange,
  kScan,
  kIngest
};

struct Request {
  // Whether it takes a write ID. A chunk does not, since shards know it again by its load.
  bool is_write() const { return method >= Method::kPut && method <= Method::kDeleteRange; }

  Method method;
  // Encoded once, without the keyspace, route and write ID, which differ between attempts.
  std::string body;
  Position position;
  // For a read that need not go to the leader.
  bool any_replica = false;
};

// A Write that borrows its bytes.
struct WriteView {
  Write::Kind kind;
  std::string_view key;
  std::string_view value;
  std::int64_t delta;
  Condition condition;
  Expiry expiry;
};

inline WriteView ViewOf(const Write& w) { return {w.kind, w.key, w.value, w.delta, w.condition, w.expiry}; }

// What all chunks of a load have in common.
struct LoadTerms : LoadOptions {
  std::uint64_t keyspace_id = 0;
  std::uint64_t expected_bytes = 0;
};

Request EncodeGet(std::string_view key, std::chrono::milliseconds max_staleness);
// Neither list may be empty.
Request EncodeMultiGet(std::span<const std::string_view> keys, std::chrono::milliseconds max_staleness);
Request EncodeBatch(std::span<const Write> writes);
Request EncodeWrite(const WriteView& write);
// A range with no bound means all keys. These two fail on a damaged cursor.
Result<Request> EncodeDeleteRange(const Range& range, std::string_view cursor);
Result<Request> EncodeScan(const Range& range, const ScanOptions& options);
// `records` must not be empty.
Request EncodeIngest(const LoadTerms& load, std::string_view start, std::string_view records);

// Every request has these fields under the same numbers, and Protobuf merges what is appended, so the
// results of these two can follow any body.
std::string EncodeRoute(const std::string& keyspace, std::uint64_t keyspace_id, const ShardRoute& shard);
std::string EncodeWriteId(const std::string& client_id, std::uint64_t sequence, std::uint64_t lowest_unanswered,
                          std::optional<std::chrono::nanoseconds> resent_after);

// Adds a call to an encoded PackRequest.
void AppendCall(std::string& pack, std::uint64_t id, std::chrono::milliseconds timeout, std::string_view trace_parent,
                const Request& request, std::string_view route, std::string_view write_id);

// The answer for one key of a read: a failure, or the entry if there is one.
using KeyResult = std::variant<std::optional<Entry>, Failure>;

struct Ingested {
  std::uint32_t taken;
  std::uint32_t present;
  std::uint64_t present_bytes;
};

// A Get gives the first, a MultiGet the second, a write of one key the third and a Batch the fourth.
// A Scan gives a Page, and so does a DeleteRange, without entries. An Ingest gives the last.
using Response =
    std::variant<std::optional<Entry>, std::vector<KeyResult>, WriteResult, std::vector<WriteResult>, Page, Ingested>;

struct Reply {
  std::uint64_t id = 0;
  Method method = Method::kGet;
  std::variant<Response, Failure> outcome;
};

// Returns nothing if the message is not a PackResponse.
std::optional<std::vector<Reply>> DecodePack(std::string_view message);

std::string EncodeRoutesRequest(std::string_view keyspace);
Result<Routes> DecodeRoutes(std::string_view message);

// Returns the agent's own Error from the details of a gRPC status, if it is there.
std::optional<Failure> DecodeStatusDetails(std::string_view details);

}  // namespace kaiso::internal

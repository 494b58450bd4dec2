#include "codec.h"

#include <google/protobuf/any.pb.h>
#include <google/protobuf/unknown_field_set.h>

#include <algorithm>
#include <limits>

#include "kaiso/v1/kv.pb.h"
#include "packing.h"

namespace kaiso::internal {
namespace {

namespace pb = google::protobuf;
using std::chrono::milliseconds;

// The first byte of a cursor, in every SDK. An encoded Resume follows.
constexpr char kCursorFormat = 1;

// Fills a Duration or a Timestamp.
template <typename Message, typename Duration>
void SetTime(Message& message, Duration time) {
  auto seconds = std::chrono::duration_cast<std::chrono::seconds>(time);
  Duration fraction = time - seconds;
  if (std::is_same_v<Message, pb::Timestamp> && fraction < Duration::zero()) {
    --seconds, fraction += std::chrono::seconds(1);
  }
  message.set_seconds(seconds.count());
  message.set_nanos(static_cast<std::int32_t>(std::chrono::nanoseconds(fraction).count()));
}

milliseconds TimeOf(const auto& message) {
  constexpr std::int64_t kMostSeconds = std::numeric_limits<std::int64_t>::max() / 2000;
  return std::chrono::seconds(std::clamp(message.seconds(), -kMostSeconds, kMostSeconds)) +
         std::chrono::ceil<milliseconds>(std::chrono::nanoseconds(message.nanos()));
}

Request ReadRequest(Method method, auto& message, Position position, milliseconds max_staleness) {
  const bool any_replica = max_staleness != milliseconds::zero();
  if (any_replica) SetTime(*message.mutable_max_staleness(), max_staleness);
  return {method, message.SerializeAsString(), std::move(position), any_replica};
}

void SetGuardedKey(auto& request, const WriteView& write) {
  request.set_key(write.key);
  if (write.condition.kind == Condition::Kind::kVersion) {
    request.mutable_condition()->set_version(write.condition.version);
  } else if (write.condition.kind != Condition::Kind::kNone) {
    request.mutable_condition()->set_exists(write.condition.kind == Condition::Kind::kPresent);
  }
  if constexpr (requires { request.mutable_expiry(); }) {
    const auto [kind, offset] = write.expiry;
    if (kind == Expiry::Kind::kAfter) SetTime(*request.mutable_expiry()->mutable_ttl(), offset);
    if (kind == Expiry::Kind::kAt) SetTime(*request.mutable_expiry()->mutable_at(), offset);
    if (kind == Expiry::Kind::kKeep) request.mutable_expiry()->set_keep(true);
    if (kind == Expiry::Kind::kNever) request.mutable_expiry()->set_never(true);
  }
}

// Fills a step of a batch, and returns the request inside it.
std::pair<Method, const pb::Message*> SetWrite(v1::Write& step, const WriteView& write) {
  switch (write.kind) {
    case Write::Kind::kPut:
      SetGuardedKey(*step.mutable_put(), write);
      step.mutable_put()->set_value(write.value);
      return {Method::kPut, &step.put()};
    case Write::Kind::kDelete:
      SetGuardedKey(*step.mutable_delete_(), write);
      return {Method::kDelete, &step.delete_()};
    case Write::Kind::kIncrement:
      SetGuardedKey(*step.mutable_increment(), write);
      step.mutable_increment()->set_delta(write.delta);
      return {Method::kIncrement, &step.increment()};
    default:
      SetGuardedKey(*step.mutable_touch(), write);
      return {Method::kTouch, &step.touch()};
  }
}

Result<Position> SetRange(auto& request, const Range& range, std::string_view cursor, bool reverse) {
  request.mutable_range()->set_start(range.start);
  request.mutable_range()->set_end(range.end);
  request.mutable_range()->set_prefix(range.prefix);
  if (cursor.empty()) return Position::Of(range, reverse);
  v1::Resume resume;
  if (cursor[0] != kCursorFormat || !resume.ParseFromString(cursor.substr(1)) || resume.token().empty()) {
    return Invalid("the cursor is damaged, or comes from a newer client");
  }
  request.set_resume_token(resume.token());
  return Position{.kind = Position::Kind::kRoutingKey, .key = resume.routing_key(), .reverse = reverse};
}

std::string CursorOf(const auto& response) {
  return response.has_resume() ? kCursorFormat + response.resume().SerializeAsString() : "";
}

Code CodeOf(v1::ErrorCode code) {
  // It has no destructor, since a client's thread may run while the program exits.
  static constexpr std::pair<v1::ErrorCode, Code> kCodes[] = {
      {v1::ERROR_CODE_INVALID_REQUEST, Code::kInvalid},
      {v1::ERROR_CODE_LIMIT_EXCEEDED, Code::kLimitExceeded},
      {v1::ERROR_CODE_UNKNOWN_KEYSPACE, Code::kUnknownKeyspace},
      {v1::ERROR_CODE_CONDITION_FAILED, Code::kConditionFailed},
      {v1::ERROR_CODE_NOT_A_COUNTER, Code::kNotACounter},
      {v1::ERROR_CODE_OVERFLOW, Code::kOverflow},
      {v1::ERROR_CODE_WRONG_SHARD, Code::kUnavailable},
      {v1::ERROR_CODE_NOT_LEADER, Code::kUnavailable},
      {v1::ERROR_CODE_UNAVAILABLE, Code::kUnavailable},
      {v1::ERROR_CODE_OVERLOADED, Code::kOverloaded},
      {v1::ERROR_CODE_NO_SPACE, Code::kNoSpace},
      {v1::ERROR_CODE_DEADLINE_EXCEEDED, Code::kTimeout},
      {v1::ERROR_CODE_SESSION_EXPIRED, Code::kSessionExpired},
      {v1::ERROR_CODE_CORRUPT, Code::kCorrupt},
      {v1::ERROR_CODE_UNAUTHENTICATED, Code::kUnauthenticated},
      {v1::ERROR_CODE_PERMISSION_DENIED, Code::kPermissionDenied},
      {v1::ERROR_CODE_UNSUPPORTED, Code::kUnsupported},
  };
  for (const auto& [theirs, ours] : kCodes) {
    if (theirs == code) return ours;
  }
  return Code::kInternal;
}

Failure FailureOf(const v1::Error& error) {
  Failure failure{.status = {.code = CodeOf(error.code()),
                             .message = error.message(),
                             .may_have_applied = error.outcome() != v1::OUTCOME_NOT_APPLIED,
                             .timed_out = error.code() == v1::ERROR_CODE_DEADLINE_EXCEEDED,
                             .limit = error.limit(),
                             .current_version = error.current_version()},
                  .retry_after = TimeOf(error.retry_after()),
                  .leader_endpoint = error.leader_endpoint()};
  if (error.has_batch_index()) failure.status.batch_index = error.batch_index();
  if (error.retry() == v1::RETRY_AFTER_BACKOFF) failure.retry = Retry::kAfterBackoff;
  if (error.retry() == v1::RETRY_AFTER_NEW_ROUTES) failure.retry = Retry::kAfterNewRoutes;
  return failure;
}

Entry Take(v1::Entry& wire) {
  Entry entry{.value = std::move(*wire.mutable_value()), .version = wire.version()};
  if (!wire.key().empty()) entry.key = std::move(*wire.mutable_key());
  if (wire.has_expires_at()) entry.expires_at = Time(TimeOf(wire.expires_at()));
  return entry;
}

std::optional<Entry> TakeEntry(auto& result) {
  return result.has_entry() ? std::optional(Take(*result.mutable_entry())) : std::nullopt;
}

std::variant<Response, Failure> TakeOutcome(v1::Reply& reply) {
  switch (reply.response_case()) {
    case v1::Reply::kError:
      return FailureOf(reply.error());
    case v1::Reply::kGet:
      return TakeEntry(*reply.mutable_get());
    case v1::Reply::kMultiGet: {
      std::vector<KeyResult> results;
      for (v1::KeyResult& result : *reply.mutable_multi_get()->mutable_results()) {
        results.push_back(result.has_error() ? KeyResult(FailureOf(result.error())) : TakeEntry(result));
      }
      return results;
    }
    case v1::Reply::kPut:
      return WriteResult{reply.put().version()};
    case v1::Reply::kDelete:
      return WriteResult{};
    case v1::Reply::kIncrement:
      return WriteResult{reply.increment().version(), reply.increment().value()};
    case v1::Reply::kTouch:
      return WriteResult{reply.touch().found() ? reply.touch().version() : 0};
    case v1::Reply::kBatch: {
      std::vector<WriteResult> results;
      for (const v1::WriteResult& result : reply.batch().results())
        results.push_back({result.version(), result.counter()});
      return results;
    }
    case v1::Reply::kDeleteRange:
      return Page{.cursor = CursorOf(reply.delete_range())};
    case v1::Reply::kScan: {
      Page page{.cursor = CursorOf(reply.scan())};
      for (v1::Entry& entry : *reply.mutable_scan()->mutable_entries()) page.entries.push_back(Take(entry));
      return page;
    }
    case v1::Reply::kIngest:
      return Ingested{reply.ingest().taken(), reply.ingest().present(), reply.ingest().present_bytes()};
    default:
      return MalformedReply();
  }
}

// Appends a field's tag, and then its value or, for a message, its size.
void AppendField(std::string& out, int field, bool is_message, std::uint64_t number) {
  AppendVarint(out, field << 3 | (is_message ? 2 : 0));
  AppendVarint(out, number);
}

}  // namespace

Request EncodeGet(std::string_view key, milliseconds max_staleness) {
  v1::GetRequest request;
  request.set_key(key);
  return ReadRequest(Method::kGet, request, {.key = std::string(key)}, max_staleness);
}

Request EncodeMultiGet(std::span<const std::string_view> keys, milliseconds max_staleness) {
  v1::MultiGetRequest request;
  for (const std::string_view key : keys) request.add_keys(key);
  return ReadRequest(Method::kMultiGet, request, {.key = std::string(keys.front())}, max_staleness);
}

Request EncodeBatch(std::span<const Write> writes) {
  v1::BatchRequest request;
  for (const Write& write : writes) SetWrite(*request.add_writes(), ViewOf(write));
  return {Method::kBatch, request.SerializeAsString(), {.key = writes.front().key}};
}

Request EncodeWrite(const WriteView& write) {
  v1::Write step;
  const auto [method, request] = SetWrite(step, write);
  return {method, request->SerializeAsString(), {.key = std::string(write.key)}};
}

Result<Request> EncodeDeleteRange(const Range& range, std::string_view cursor) {
  v1::DeleteRangeRequest request;
  request.set_all_keys(range.start.empty() && range.end.empty() && range.prefix.empty());
  Result<Position> position = SetRange(request, range, cursor, false);
  if (!position.ok()) return position.status();
  return Request{Method::kDeleteRange, request.SerializeAsString(), *std::move(position)};
}

Result<Request> EncodeScan(const Range& range, const ScanOptions& options) {
  v1::ScanRequest request;
  request.set_reverse(options.reverse);
  request.set_keys_only(options.keys_only);
  request.set_limit(std::min<std::size_t>(options.limit, std::numeric_limits<std::int32_t>::max()));
  request.set_page_bytes(options.page_bytes);
  request.set_routing_start(options.part.start);
  request.set_routing_end(options.part.end);
  Result<Position> position = SetRange(request, range, options.cursor, options.reverse);
  if (!position.ok()) return position.status();
  position->within = options.part;
  return ReadRequest(Method::kScan, request, *std::move(position), options.max_staleness);
}

Request EncodeIngest(const LoadTerms& load, std::string_view start, std::string_view records) {
  v1::IngestRequest request;
  request.set_keyspace_id(load.keyspace_id);
  request.set_expected_bytes(load.expected_bytes);
  request.set_load_id(std::string(load.id.begin(), load.id.end()));
  request.set_start(start);
  request.set_records(records);
  request.set_if_absent(load.if_absent);
  request.set_keep_versions(load.keep_versions);
  return {Method::kIngest,
          request.SerializeAsString(),
          {Position::Kind::kRoutingKey, std::string(CutRecord(records).routing_key)}};
}

std::string EncodeRoute(const std::string& keyspace, std::uint64_t keyspace_id, const ShardRoute& shard) {
  v1::GetRequest request;
  request.set_keyspace(keyspace);
  request.mutable_route()->set_keyspace_id(keyspace_id);
  request.mutable_route()->set_shard_id(shard.id);
  request.mutable_route()->set_epoch(shard.epoch);
  return request.SerializeAsString();
}

std::string EncodeWriteId(const std::string& client_id, std::uint64_t sequence, std::uint64_t lowest_unanswered,
                          std::optional<std::chrono::nanoseconds> resent_after) {
  v1::PutRequest request;
  v1::WriteId& id = *request.mutable_write_id();
  id.set_client_id(client_id);
  id.set_sequence(sequence);
  id.set_lowest_unanswered(lowest_unanswered);
  if (resent_after) SetTime(*id.mutable_resent_after(), *resent_after);
  return request.SerializeAsString();
}

void AppendCall(std::string& pack, std::uint64_t id, milliseconds timeout, std::string_view trace_parent,
                const Request& request, std::string_view route, std::string_view write_id) {
  const std::size_t request_bytes = request.body.size() + route.size() + write_id.size();
  std::string head;
  AppendField(head, v1::Call::kIdFieldNumber, false, id);
  AppendField(head, v1::Call::kTimeoutMsFieldNumber, false,
              std::clamp<std::int64_t>(timeout.count(), 1, std::numeric_limits<std::uint32_t>::max()));
  if (!trace_parent.empty()) {
    AppendField(head, v1::Call::kTraceParentFieldNumber, true, trace_parent.size());
    head.append(trace_parent);
  }
  AppendField(head, static_cast<int>(request.method), true, request_bytes);
  AppendField(pack, v1::PackRequest::kCallsFieldNumber, true, head.size() + request_bytes);
  pack.append(head).append(request.body).append(route).append(write_id);
}

std::optional<std::vector<Reply>> DecodePack(std::string_view message) {
  pb::Arena arena;
  auto& pack = *pb::Arena::Create<v1::PackResponse>(&arena);
  if (!pack.ParseFromString(message)) return std::nullopt;
  std::vector<Reply> replies;
  replies.reserve(pack.replies_size());
  for (v1::Reply& reply : *pack.mutable_replies()) {
    replies.push_back({reply.id(), static_cast<Method>(reply.response_case()), TakeOutcome(reply)});
  }
  return replies;
}

std::string EncodeRoutesRequest(std::string_view keyspace) {
  // A name is ASCII, and Protobuf would refuse one that is not UTF-8 before the agent could explain that.
  std::string name(keyspace);
  std::ranges::replace_if(name, [](unsigned char c) { return c >= 0x80; }, '?');
  v1::GetRoutesRequest request;
  request.set_keyspace(name);
  return request.SerializeAsString();
}

Result<Routes> DecodeRoutes(std::string_view message) {
  v1::GetRoutesResponse response;
  if (!response.ParseFromString(message)) return MalformedReply().status;
  const v1::KeyspaceRoutes& keyspace = response.keyspace();
  if (!v1::Partitioning_IsValid(keyspace.partitioning())) {
    return Status{Code::kUnsupported, "the partitioning of keyspace \"" + keyspace.name() + "\" needs a newer client"};
  }
  Routes routes{.cluster_id = response.cluster_id(),
                .keyspace = keyspace.name(),
                .keyspace_id = keyspace.id(),
                .partitioning = {keyspace.partitioning() == v1::PARTITIONING_HASH, keyspace.groups().prefix_bytes(),
                                 keyspace.groups().delimiter(), keyspace.groups().fields()}};
  for (const v1::NodeAddress& node : response.nodes()) routes.endpoints[node.node_id()] = node.endpoint();
  for (const v1::ShardRoute& shard : keyspace.shards()) {
    const auto& replicas = shard.replica_node_ids();
    routes.shards.push_back(
        {shard.shard_id(), shard.epoch(), shard.start(), shard.end(), {replicas.begin(), replicas.end()}});
    routes.leader_ids[shard.shard_id()] = shard.leader_node_id();
  }
  return routes;
}

std::optional<Failure> DecodeStatusDetails(std::string_view details) {
  // The bytes are a google.rpc.Status, which Protobuf does not ship. Its field 3 is a list of Any.
  pb::UnknownFieldSet status;
  if (!status.ParseFromString(details)) return std::nullopt;
  for (int i = 0; i < status.field_count(); ++i) {
    const pb::UnknownField& field = status.field(i);
    pb::Any detail;
    v1::Error error;
    if (field.number() == 3 && field.type() == pb::UnknownField::TYPE_LENGTH_DELIMITED &&
        detail.ParseFromString(field.length_delimited()) && detail.UnpackTo(&error)) {
      return FailureOf(error);
    }
  }
  return std::nullopt;
}

}  // namespace kaiso::internal

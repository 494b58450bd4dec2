// The C++ SDK's conformance driver. e2e/conformance/README.md describes what it reads and writes.
#include <absl/strings/escaping.h>

#include <iostream>
#include <map>
#include <nlohmann/json.hpp>
#include <thread>

#include "exporters.h"
#include "kaiso/client.h"

namespace {

using Json = nlohmann::json;
using std::chrono::milliseconds;

// In the order of kaiso::Code.
constexpr const char* kCauses[] = {"ok",          "notFound",    "conditionFailed", "notCounter",
                                   "overflow",    "invalid",     "limitExceeded",   "unknownKeyspace",
                                   "unavailable", "overloaded",  "noSpace",         "sessionExpired",
                                   "corrupt",     "certificate", "unauthenticated", "permissionDenied",
                                   "unsupported", "internal",    "closed",          "timeout"};
static_assert(std::size(kCauses) == static_cast<std::size_t>(kaiso::Code::kTimeout) + 1);

std::string Decode(const std::string& text) {
  std::string bytes;
  if (const std::size_t star = text.find('*'); star != std::string::npos) {
    bytes.assign(std::stoul(text), static_cast<char>(std::stoi(text.substr(star + 1))));
  } else if (!absl::Base64Unescape(text, &bytes)) {
    throw std::invalid_argument("not base64: " + text);
  }
  return bytes;
}

std::string Encode(const std::string& bytes) {
  if (bytes.size() <= 1024 || bytes != std::string(bytes.size(), bytes[0])) return absl::Base64Escape(bytes);
  return std::to_string(bytes.size()) + "*" + std::to_string(static_cast<unsigned char>(bytes[0]));
}

// The fields of a request, or of a write in it.
struct Fields {
  std::string Text(const char* name) const { return json.value(name, ""); }
  std::string Bytes(const char* name) const { return Decode(Text(name)); }
  bool Flag(const char* name) const { return json.value(name, false); }
  std::size_t Count(const char* name) const { return json.value(name, std::size_t{0}); }
  milliseconds Time(const char* name) const { return milliseconds(json.value(name, std::int64_t{0})); }
  Json List(const char* name) const { return json.value(name, Json::array()); }
  std::int64_t Delta() const { return std::stoll(json.value("delta", "0")); }
  kaiso::Timeout Timeout() const {
    return Time("timeoutMs").count() ? kaiso::Timeout(Time("timeoutMs")) : std::nullopt;
  }
  kaiso::ReadOptions ForRead() const { return {Time("maxStalenessMs"), Timeout()}; }
  kaiso::Range Range() const { return {Bytes("start"), Bytes("end"), Bytes("prefix")}; }

  kaiso::LoadOptions ForLoad() const {
    kaiso::LoadOptions options{
        .if_absent = Flag("ifAbsent"), .keep_versions = Flag("keepVersions"), .timeout = Timeout()};
    std::ranges::copy(Bytes("loadId").substr(0, options.id.size()), options.id.begin());
    if (Count("parallel") > 0) options.parallel = Count("parallel");
    return options;
  }

  kaiso::ScanOptions ForScan() const {
    const kaiso::Range part = Fields{json.value("part", Json::object())}.Range();
    return {Flag("reverse"), Flag("keysOnly"),       Count("limit"),         Count("pageBytes"),
            Bytes("cursor"), Time("maxStalenessMs"), {part.start, part.end}, Timeout()};
  }

  kaiso::WriteOptions ForWrite() const {
    kaiso::WriteOptions options{.timeout = Timeout()};
    if (Flag("ifAbsent")) options.condition = kaiso::Condition::Absent();
    if (Flag("ifPresent")) options.condition = kaiso::Condition::Present();
    if (json.contains("ifVersion")) options.condition = kaiso::Condition::AtVersion(std::stoull(Text("ifVersion")));
    if (json.contains("ttlMs")) options.expiry = kaiso::Expiry::After(Time("ttlMs"));
    if (json.contains("expireAtMs")) options.expiry = kaiso::Expiry::At(kaiso::Time(Time("expireAtMs")));
    if (Flag("keepExpiry")) options.expiry = kaiso::Expiry::Keep();
    if (Flag("neverExpire")) options.expiry = kaiso::Expiry::Never();
    return options;
  }

  kaiso::Write Write() const {
    const auto [condition, expiry, timeout] = ForWrite();
    if (Text("op") == "put") return kaiso::Write::Put(Bytes("key"), Bytes("value"), condition, expiry);
    if (Text("op") == "delete") return kaiso::Write::Delete(Bytes("key"), condition);
    if (Text("op") == "touch") return kaiso::Write::Touch(Bytes("key"), condition, expiry);
    return kaiso::Write::Increment(Bytes("key"), Delta(), condition, expiry);
  }

  kaiso::Config Config() const {
    kaiso::Config config{.endpoints = List("endpoints"),
                         .tls = {Flag("tls"), Text("caFile"), Text("certFile"), Text("keyFile"), Text("serverName")},
                         .token = Text("token"),
                         .low_priority = Flag("lowPriority"),
                         .root_trace_ratio = json.value("rootTraceRatio", 1.0)};
    config.timeout = Timeout().value_or(config.timeout);
    if (Count("maxInFlight") > 0) config.max_in_flight = Count("maxInFlight");
    return config;
  }

  const Json& json;
};

Json Answer(const kaiso::Status& status) {
  if (status.ok()) return Json::object();
  Json error = {{"cause", kCauses[static_cast<int>(status.code)]},
                {"message", status.message},
                {"timedOut", status.timed_out},
                {"mayHaveApplied", status.may_have_applied},
                {"limit", status.limit},
                {"currentVersion", std::to_string(status.current_version)}};
  if (status.batch_index) error["batchIndex"] = *status.batch_index;
  return {{"error", error}};
}

Json Answer(std::uint64_t version) { return {{"version", std::to_string(version)}}; }

Json Answer(const kaiso::WriteResult& result) {
  return {{"version", std::to_string(result.version)}, {"counter", std::to_string(result.counter)}};
}

Json Answer(const kaiso::Entry& entry) {
  Json answer = {
      {"key", Encode(entry.key)}, {"value", Encode(entry.value)}, {"version", std::to_string(entry.version)}};
  if (entry.expires_at) answer["expiresAtMs"] = entry.expires_at->time_since_epoch().count();
  return answer;
}

Json Answer(const kaiso::Page& page) {
  Json answer = {{"cursor", Encode(page.cursor)}};
  for (const kaiso::Entry& entry : page.entries) answer["entries"].push_back(Answer(entry));
  return answer;
}

Json Answer(const kaiso::Layout& layout) {
  Json answer = {{"clusterId", layout.cluster_id}, {"keyspaceId", std::to_string(layout.keyspace_id)}};
  for (const auto& [start, end] : layout.parts)
    answer["parts"].push_back({{"start", Encode(start)}, {"end", Encode(end)}});
  return answer;
}

Json Answer(const kaiso::LoadTotals& totals) {
  return {{"stored", totals.stored},
          {"storedBytes", totals.stored_bytes},
          {"present", totals.present},
          {"leading", totals.leading()}};
}

template <typename T>
Json Answer(const std::vector<T>& results);

template <typename T>
Json Answer(const kaiso::Result<T>& result) {
  return result.ok() ? Answer(*result) : Answer(result.status());
}

template <typename T>
Json Answer(const std::vector<T>& results) {
  Json answer = Json::object();
  for (const T& result : results) answer["results"].push_back(Answer(result));
  return answer;
}

Json Hammer(const kaiso::Keyspace& keyspace, const Fields& request) {
  std::vector<std::vector<kaiso::Result<kaiso::WriteResult>>> results(request.Count("threads"));
  std::vector<std::jthread> threads;
  for (auto& own : results) {
    threads.emplace_back([&, key = request.Bytes("key"), async = request.Flag("async")] {
      std::vector<kaiso::Future<kaiso::Result<kaiso::WriteResult>>> futures;
      for (std::size_t left = request.Count("times"); left > 0; --left) {
        async ? futures.push_back(keyspace.IncrementAsync(key, 1)) : own.push_back(keyspace.Increment(key, 1));
      }
      for (auto& future : futures) own.push_back(future.Get());
    });
  }
  threads.clear();
  Json answer = Json::object();
  for (const auto& own : results) {
    for (const auto& result : own) {
      if (!result.ok()) return Answer(result);
      answer["counters"].push_back(std::to_string(result->counter));
    }
  }
  return answer;
}

// A blocking call is its asynchronous form and Get, so `async` changes nothing here but `hammer`.
class Driver {
 public:
  Json Serve(const Fields& request) {
    const std::string op = request.Text("op");
    const auto span = EnterSpan(request.Text("traceparent"));
    if (op == "connect") {
      kaiso::Result<kaiso::Client> client = kaiso::Client::Create(request.Config());
      if (!client.ok()) return Answer(client.status());
      clients_.insert_or_assign(request.Text("client"), *std::move(client));
      return Json::object();
    }
    if (op == "next") return Next(request);
    if (op == "add") return Answer(Add(request));
    if (op == "finish") return Answer(load_->Finish());
    if (op == "totals") return Answer(load_->totals());
    if (op == "sortKey") {
      const std::string sort_key = load_->SortKey(request.Bytes("key"));
      return {{"sortKey", Encode(sort_key)}, {"key", Encode(std::string(load_->KeyOf(sort_key)))}};
    }
    kaiso::Client& client = clients_.at(request.Text("client"));
    if (op == "close") return client.Close(), Json::object();
    return Call(op, client.keyspace(request.Text("keyspace")), request);
  }

 private:
  Json Call(const std::string& op, const kaiso::Keyspace& keyspace, const Fields& request) {
    const std::string key = request.Bytes("key");
    if (op == "get") return Answer(keyspace.Get(key, request.ForRead()));
    if (op == "put") return Answer(keyspace.Put(key, request.Bytes("value"), request.ForWrite()));
    if (op == "delete") return Answer(keyspace.Delete(key, request.ForWrite()));
    if (op == "increment") return Answer(keyspace.Increment(key, request.Delta(), request.ForWrite()));
    if (op == "touch") return Answer(keyspace.Touch(key, request.ForWrite()));
    if (op == "deleteRange") return Answer(keyspace.DeleteRange(request.Range(), request.Timeout()));
    if (op == "deleteAll") return Answer(keyspace.DeleteAll(request.Timeout()));
    if (op == "scanPage") return Answer(keyspace.ScanPage(request.Range(), request.ForScan()));
    if (op == "layout") return Answer(keyspace.GetLayout(request.Range(), request.Timeout()));
    if (op == "newLoad") {
      kaiso::Result<kaiso::Load> load = keyspace.NewLoad(request.ForLoad());
      if (!load.ok()) return Answer(load.status());
      load->Expect(request.Count("expectedBytes"));
      return load_ = *std::move(load), Json::object();
    }
    if (op == "hammer") return Hammer(keyspace, request);
    if (op == "multiGet") {
      std::vector<std::string> keys;
      for (const Json& text : request.List("keys")) keys.push_back(Decode(text));
      return Answer(keyspace.MultiGet(keys, request.ForRead()));
    }
    if (op == "batch") {
      std::vector<kaiso::Write> writes;
      for (const Json& write : request.List("writes")) writes.push_back(Fields{write}.Write());
      return Answer(keyspace.Batch(writes, request.Timeout()));
    }
    if (op != "scan") throw std::invalid_argument("unknown op: " + op);
    scanner_ = keyspace.Scan(request.Range(), request.ForScan());
    return Next(request);
  }

  Json Next(const Fields& request) {
    const std::size_t take = request.Count("take");
    Json entries = Json::array();
    for (auto at = scanner_->begin(); (take == 0 || entries.size() < take) && at != scanner_->end(); ++at) {
      if (!at->ok()) return Answer(*at);
      entries.push_back(Answer(*at));
    }
    return {{"entries", entries}};
  }

  kaiso::Status Add(const Fields& request) {
    kaiso::Status status;
    for (std::size_t i = 0, times = request.Count("times"); i < times && status.ok(); ++i) {
      status = load_->Add({.key = std::to_string(1'000'000 + i)});
    }
    for (const Json& json : request.List("records")) {
      const Fields record{json};
      if (!status.ok()) break;
      status = load_->Add({record.Bytes("key"), record.Bytes("value"), std::stoull(json.value("version", "0")),
                           record.ForWrite().expiry});
    }
    return status;
  }

  std::map<std::string, kaiso::Client> clients_;
  std::optional<kaiso::Load> load_;
  std::optional<kaiso::Scanner> scanner_;
};

}  // namespace

int main() {
  std::ios::sync_with_stdio(false);
  const auto exporters = StartExporters();
  Driver driver;
  for (std::string line; std::getline(std::cin, line);) {
    const Json answer = driver.Serve({Json::parse(line)});
    std::cout << answer.dump(-1, ' ', false, Json::error_handler_t::replace) << '\n' << std::flush;
  }
}

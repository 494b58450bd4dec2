#include <algorithm>
#include <span>
#include <vector>

#include "capi/handles.h"
#include "fs/read_scope.h"
#include "kaiso/ingest.h"
#include "kaiso/view.h"

struct kaiso_view {
  std::unique_ptr<kaiso::storage::Engine::View> view;
};

namespace kaiso::storage {
namespace {

static_assert(KAISO_STATE == static_cast<int>(KeySpace::kState));
static_assert(KAISO_DELETE == static_cast<int>(Write::Kind::kDelete));
static_assert(KAISO_DELETE_RANGE == static_cast<int>(Write::Kind::kDeleteRange));

Key KeyOf(const kaiso_record& record, const char* bytes) {
  return {static_cast<KeySpace>(record.space), {bytes + record.offset, record.key_size}};
}

std::vector<Write> WritesOf(std::span<const kaiso_record> records, const char* bytes) {
  std::vector<Write> list;
  list.reserve(records.size());
  for (const kaiso_record& record : records) {
    const ValueHeader header{record.version, record.written_at_ms, record.expires_at_ms};
    const std::string_view value(bytes + record.offset + record.key_size, record.value_size);
    list.push_back({static_cast<Write::Kind>(record.kind), KeyOf(record, bytes), {header, value}});
  }
  return list;
}

// Writes results into the caller's memory, and moves them to `overflow` if they outgrow it.
class Output {
 public:
  Output(std::span<char> memory, std::string* overflow) : memory_(memory), overflow_(*overflow) {}

  size_t size() const { return size_; }

  kaiso_record Add(std::string_view key, const ValueHeader& header, std::string_view value, kaiso_code code) {
    const kaiso_record record{.offset = size_,
                              .version = header.version,
                              .written_at_ms = header.written_at_ms,
                              .expires_at_ms = header.expires_at_ms,
                              .key_size = static_cast<uint32_t>(key.size()),
                              .value_size = static_cast<uint32_t>(value.size()),
                              .code = static_cast<uint8_t>(code)};
    Append(key);
    Append(value);
    return record;
  }

 private:
  void Append(std::string_view bytes) {
    if (size_ + bytes.size() <= memory_.size()) {
      std::ranges::copy(bytes, memory_.data() + size_);
    } else {
      if (overflow_.empty()) overflow_.assign(memory_.data(), size_);
      overflow_.append(bytes);
    }
    size_ += bytes.size();
  }

  const std::span<char> memory_;
  std::string& overflow_;
  size_t size_ = 0;
};

Parts PartsOf(int flags) { return (flags & KAISO_READ_NO_VALUES) != 0 ? Parts::kHeader : Parts::kWhole; }

kaiso_record ResultRecord(Output& output, const Status& status, const Value& value, int flags) {
  if (status.ok())
    return output.Add({}, value.header, (flags & KAISO_READ_NO_VALUES) != 0 ? "" : value.bytes, KAISO_OK);
  if (status.IsBusy()) return {.code = KAISO_WOULD_BLOCK};
  if (status.IsNotFound()) return {.code = KAISO_NOT_FOUND};
  return output.Add({}, {}, MessageOf(status), CodeOf(status));
}

template <typename Source>
Status FillPage(Source& source, Range range, int flags, size_t max_bytes, std::span<kaiso_record> results,
                Output output, kaiso_page* page) {
  *page = {};
  if (results.empty()) return Status::InvalidArgument("a scan needs room for at least one entry");
  range.parts = PartsOf(flags);
  range.most_entries = results.size();
  range.most_bytes = max_bytes;
  size_t count = 0;
  const auto visit = [&](std::string_view key, const Value& value) {
    results[count++] = output.Add(key, value.header, (flags & KAISO_READ_NO_VALUES) != 0 ? "" : value.bytes, KAISO_OK);
    return count < results.size() && output.size() < max_bytes;
  };
  bool more = false;
  KAISO_RETURN_IF_ERROR(source.Scan(range, std::cref(visit), &more));
  *page = {count, more ? 1 : 0};
  return Status::OK();
}

}  // namespace
}  // namespace kaiso::storage

using namespace kaiso::storage;

kaiso_result kaiso_instance_apply(kaiso_instance* instance, const kaiso_record* writes, size_t count, const char* bytes,
                                  int64_t time_ms) {
  return Guarded([&](std::string*) { return instance->engine->Apply(WritesOf({writes, count}, bytes), time_ms); });
}

kaiso_result kaiso_instance_ingest(kaiso_instance* instance, const kaiso_record* writes, size_t count,
                                   const char* bytes, uint64_t load_bytes) {
  return Guarded([&](std::string*) { return instance->engine->Ingest(WritesOf({writes, count}, bytes), load_bytes); });
}

kaiso_result kaiso_instance_refusal(kaiso_instance* instance) {
  return Guarded([&](std::string*) { return instance->engine->Refusal(); });
}

kaiso_result kaiso_instance_get(kaiso_instance* instance, const kaiso_record* keys, size_t count, const char* key_bytes,
                                int flags, size_t max_bytes, kaiso_record* results, char* bytes, size_t capacity) {
  return Guarded([&](std::string* overflow) {
    std::vector<Key> list;
    list.reserve(count);
    for (const kaiso_record& record : std::span(keys, count)) list.push_back(KeyOf(record, key_bytes));
    std::fill_n(results, count, kaiso_record{.code = KAISO_BUSY});
    Output output({bytes, capacity}, overflow);
    const auto visit = [&](size_t index, const Status& status, const Value& value) {
      results[index] = ResultRecord(output, status, value, flags);
      const ReadScope* scope = ReadScope::Current();
      const std::optional<TierIndex> tier = scope == nullptr ? std::nullopt : scope->slowest_tier();
      if (tier) results[index].tier = static_cast<uint8_t>(*tier + 1);
      return output.size() < max_bytes;
    };
    const auto waiting = (flags & KAISO_READ_NO_WAIT) != 0 ? Engine::Waiting::kForbidden : Engine::Waiting::kAllowed;
    const auto seeing = (flags & KAISO_READ_FLUSHED) != 0 ? Engine::Seeing::kDurable : Engine::Seeing::kAll;
    instance->engine->Get(list, waiting, std::cref(visit), seeing, PartsOf(flags));
    return Status::OK();
  });
}

kaiso_result kaiso_instance_scan(kaiso_instance* instance, int space, kaiso_bytes start, kaiso_bytes end, int flags,
                                 size_t max_bytes, kaiso_record* results, size_t max_count, char* bytes,
                                 size_t capacity, kaiso_page* page) {
  return Guarded([&](std::string* overflow) {
    const Range range{static_cast<KeySpace>(space), ViewOf(start), ViewOf(end), (flags & KAISO_READ_REVERSE) != 0};
    return FillPage(*instance->engine, range, flags, max_bytes, {results, max_count}, {{bytes, capacity}, overflow},
                    page);
  });
}

kaiso_result kaiso_view_open(kaiso_instance* instance, kaiso_view** view) {
  return Guarded([&](std::string*) {
    *view = std::make_unique<kaiso_view>(instance->engine->NewView()).release();
    return Status::OK();
  });
}

kaiso_result kaiso_view_scan(kaiso_view* view, int space, kaiso_bytes start, kaiso_bytes end, size_t max_bytes,
                             kaiso_record* results, size_t max_count, char* bytes, size_t capacity, kaiso_page* page) {
  return Guarded([&](std::string* overflow) {
    const Range range{static_cast<KeySpace>(space), ViewOf(start), ViewOf(end)};
    return FillPage(*view->view, range, 0, max_bytes, {results, max_count}, {{bytes, capacity}, overflow}, page);
  });
}

void kaiso_view_close(kaiso_view* view) { delete view; }

kaiso_result kaiso_instance_estimate(kaiso_instance* instance, kaiso_bytes start, kaiso_bytes end, uint64_t* bytes) {
  return Guarded([&](std::string*) {
    *bytes = instance->engine->Estimate(ViewOf(start), ViewOf(end));
    return Status::OK();
  });
}

kaiso_result kaiso_instance_middle(kaiso_instance* instance, kaiso_bytes start, kaiso_bytes end) {
  return Guarded([&](std::string* key) { return instance->engine->Middle(ViewOf(start), ViewOf(end), key); });
}

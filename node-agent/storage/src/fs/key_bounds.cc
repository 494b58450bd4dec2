#include "fs/key_bounds.h"

#include <algorithm>
#include <utility>

namespace kaiso::storage {
namespace {

// A byte for the shift, then each key after a byte for its length. The name holds the format's version.
constexpr const char* kProperty = "kaiso.key-bounds.1";
constexpr size_t kMaxKeyBytes = 254;
constexpr int kLeastShift = 12;
constexpr int kMostShift = 48;

class Recorder : public rocksdb::TablePropertiesCollector {
 public:
  const char* Name() const override { return "kaiso.KeyBounds"; }

  rocksdb::Status AddUserKey(const rocksdb::Slice& key, const rocksdb::Slice& /*value*/, rocksdb::EntryType type,
                             rocksdb::SequenceNumber /*sequence*/, uint64_t offset) override {
    if (type == rocksdb::kEntryRangeDeletion) return rocksdb::Status::OK();  // They come out of order.
    last_.assign(key.data(), std::min(key.size(), kMaxKeyBytes));
    while (offset >> shift_ >= kHeatBuckets) DoubleSteps();
    while (keys_.size() <= offset >> shift_) keys_.push_back(last_);
    return rocksdb::Status::OK();
  }

  rocksdb::Status Finish(rocksdb::UserCollectedProperties* properties) override {
    if (keys_.empty()) return rocksdb::Status::OK();
    std::string record(1, static_cast<char>(shift_));
    const auto append = [&](const std::string& key) { record.append(1, static_cast<char>(key.size())).append(key); };
    std::ranges::for_each(keys_, append);
    append(last_ + '\0');
    properties->emplace(kProperty, std::move(record));
    return rocksdb::Status::OK();
  }

  rocksdb::UserCollectedProperties GetReadableProperties() const override { return {}; }

 private:
  void DoubleSteps() {
    ++shift_;
    for (size_t index = 2; index < keys_.size(); index += 2) keys_[index / 2] = std::move(keys_[index]);
    keys_.resize((keys_.size() + 1) / 2);
  }

  int shift_ = kLeastShift;
  std::vector<std::string> keys_;
  std::string last_;
};

class RecorderFactory : public rocksdb::TablePropertiesCollectorFactory {
 public:
  const char* Name() const override { return "kaiso.KeyBounds"; }
  rocksdb::TablePropertiesCollector* CreateTablePropertiesCollector(Context /*context*/) override {
    return new Recorder;
  }
};

}  // namespace

std::shared_ptr<rocksdb::TablePropertiesCollectorFactory> NewKeyBoundsRecorder() {
  return std::make_shared<RecorderFactory>();
}

KeyBounds KeyBoundsOf(const rocksdb::TableProperties& properties) {
  const auto found = properties.user_collected_properties.find(kProperty);
  if (found == properties.user_collected_properties.end() || found->second.empty()) return {};
  std::string_view rest = found->second;
  const auto take_byte = [&] { return static_cast<uint8_t>(std::exchange(rest, rest.substr(1)).front()); };
  KeyBounds bounds{.shift = take_byte()};
  while (!rest.empty()) {
    const size_t size = take_byte();
    if (size > rest.size() || bounds.keys.size() > kHeatBuckets) return {};
    bounds.keys.emplace_back(rest.substr(0, size));
    rest.remove_prefix(size);
  }
  // Keys in another order than their bytes' cannot be compared here.
  return bounds.shift <= kMostShift && std::ranges::is_sorted(bounds.keys) ? bounds : KeyBounds();
}

}  // namespace kaiso::storage

#include "engine/cuts.h"

#include <utility>

namespace kaiso::storage {
namespace {

class Cutter : public rocksdb::SstPartitioner {
 public:
  Cutter(std::span<const std::string> keys, std::unique_ptr<rocksdb::SstPartitioner> usual)
      : keys_(keys), usual_(std::move(usual)) {}

  const char* Name() const override { return "kaiso.Cuts"; }

  rocksdb::PartitionerResult ShouldPartition(const rocksdb::PartitionerRequest& request) override {
    bool cut = false;
    for (; !keys_.empty() && keys_.front() <= request.current_user_key->ToStringView(); keys_ = keys_.subspan(1)) {
      cut |= request.prev_user_key->ToStringView() < keys_.front();
    }
    if (cut) return rocksdb::kRequired;
    return usual_ == nullptr ? rocksdb::kNotRequired : usual_->ShouldPartition(request);
  }

  bool CanDoTrivialMove(const rocksdb::Slice& first, const rocksdb::Slice& last) override {
    return usual_ == nullptr || usual_->CanDoTrivialMove(first, last);
  }

 private:
  std::span<const std::string> keys_;  // Those still to come.
  const std::unique_ptr<rocksdb::SstPartitioner> usual_;
};

class CutterFactory : public rocksdb::SstPartitionerFactory {
 public:
  explicit CutterFactory(std::shared_ptr<rocksdb::SstPartitionerFactory> usual) : usual_(std::move(usual)) {}

  const char* Name() const override { return "kaiso.Cuts"; }

  std::unique_ptr<rocksdb::SstPartitioner> CreatePartitioner(
      const rocksdb::SstPartitioner::Context& context) const override {
    std::unique_ptr<rocksdb::SstPartitioner> usual = usual_ == nullptr ? nullptr : usual_->CreatePartitioner(context);
    if (Cuts::Current().empty()) return usual;
    return std::make_unique<Cutter>(Cuts::Current(), std::move(usual));
  }

 private:
  const std::shared_ptr<rocksdb::SstPartitionerFactory> usual_;
};

}  // namespace

std::shared_ptr<rocksdb::SstPartitionerFactory> NewCutter(std::shared_ptr<rocksdb::SstPartitionerFactory> usual) {
  return std::make_shared<CutterFactory>(std::move(usual));
}

}  // namespace kaiso::storage

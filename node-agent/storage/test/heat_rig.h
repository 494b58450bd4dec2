#pragma once

#include <functional>

#include "rig.h"

namespace kaiso::storage {

// The benchmarks' shape at a 64th of their size: 16 MB of data, and L0 to L5 on a fast tier of a quarter of that.
// It lies in memory, since its many small tables would spend their time in syncs.
class HeatRig : public Rig {
 public:
  static constexpr int kKeys = 15625;
  static constexpr uint64_t kUsualFastBytes = 4200 * kKiB;

  explicit HeatRig(uint64_t fast_bytes = kUsualFastBytes, System& system = System::Real())
      : Rig({{"fast", fast_bytes, DriverKind::kPmem}, {"slow"}}, system, "/dev/shm") {
    config.tiers[1].buffered = true;
    scheme.migration_bytes_per_second = 64 * kGiB;
  }

  // Leaves all of the data in L6.
  Status Fill() {
    KAISO_RETURN_IF_ERROR(Open());
    KAISO_RETURN_IF_ERROR(node->ApplyScheme(scheme));
    KAISO_RETURN_IF_ERROR(Load(*db, 0, kKeys, &contents));
    KAISO_RETURN_IF_ERROR(db->Compact());
    KAISO_RETURN_IF_ERROR(db->WaitForCompactions());
    return node->Settle();
  }

  // Writes nearly a memtable of the keys that `next` names, flushes it, and lets what is due run.
  Status Flush(const std::function<int()>& next) {
    std::vector<std::pair<std::string, std::string>> batch(220);
    std::vector<Write> writes;
    for (auto& [key, value] : batch) {
      key = KeyOf(next());
      value = contents[key] = ValueOf(++values_);
      writes.push_back({.key = {.bytes = key}, .value = {.bytes = value}});
    }
    KAISO_RETURN_IF_ERROR(db->Apply(writes, 0));
    KAISO_RETURN_IF_ERROR(db->Flush());
    return db->WaitForCompactions(Engine::Deferred::kLeave);
  }

  // Gets so many keys of [first, end), far apart so that memory serves none. Returns the share that the slow tier
  // served.
  double Read(int first, int end, int gets) {
    const uint64_t before = slow().reads;
    for (int get = 0; get < gets; ++get) {
      const std::string key = KeyOf(first + static_cast<int>(++reads_ * 7919 % (end - first)));
      EXPECT_EQ(Get(*db, key), contents[key]);
    }
    return static_cast<double>(slow().reads - before) / gets;
  }

  size_t TablesIn(int level) const {
    rocksdb::ColumnFamilyMetaData tree;
    db->db().GetColumnFamilyMetaData(&tree);
    return tree.levels[level].files.size();
  }

  Device& fast() const { return node->tiers().DeviceAt(0); }
  Device& slow() const { return node->tiers().DeviceAt(1); }
  Activity& activity() const { return node->tiers().activity(); }

  Scheme scheme = SchemeOf(0, kLastLevel, 1);
  Contents contents;

 private:
  uint64_t values_ = uint64_t{1} << 40;
  uint64_t reads_ = 0;
};

}  // namespace kaiso::storage

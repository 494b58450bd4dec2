#pragma once

#include <rocksdb/file_system.h>

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "driver/driver.h"
#include "driver/writer_meter.h"

namespace kaiso::storage {

// Delays callers as one device of some kind would. Threading: any thread.
class DeviceModel {
 public:
  // InvalidArgument for an unknown preset, or a slowdown out of range.
  static Status Create(const std::string& preset, double slowdown, std::shared_ptr<DeviceModel>* model);
  virtual ~DeviceModel() = default;

  virtual void Read(uint64_t bytes) = 0;
  // As so many callers who come at the same moment.
  virtual void ReadTogether(std::span<const uint64_t> bytes) = 0;
  virtual void Write(uint64_t bytes) = 0;
  // Delays start on.
  virtual void SetDelays(bool on) = 0;
  // The time spent in Write.
  virtual const WriterMeter& writers() const = 0;
  // For people, such as "a model of nvme, slowed 10 times".
  virtual std::string Describe() const = 0;
};

// A driver whose I/O also takes the model's time.
std::unique_ptr<Driver> NewModelDriver(std::unique_ptr<Driver> driver, std::shared_ptr<DeviceModel> model);

struct ModelledFolder {
  std::string path;
  std::shared_ptr<DeviceModel> model;
};

// The same for plain RocksDB: I/O under each folder takes its model's time.
std::shared_ptr<rocksdb::FileSystem> NewModelFileSystem(std::shared_ptr<rocksdb::FileSystem> file_system,
                                                        std::vector<ModelledFolder> folders);

}  // namespace kaiso::storage

#include <utility>
#include <vector>

#include "driver/batch_read.h"
#include "model/device_model.h"
#include "model/write_charger.h"

namespace kaiso::storage {
namespace {

// It offers no mapping and no descriptor, since reads through those would cost nothing.
class ModelReader : public Reader {
 public:
  ModelReader(std::unique_ptr<Reader> reader, DeviceModel& model, ReadQueue& queue)
      : reader_(std::move(reader)), model_(model), queue_(queue) {}

  Status Read(uint64_t offset, std::span<char> buffer) const override {
    KAISO_RETURN_IF_ERROR(reader_->Read(offset, buffer));
    model_.Read(buffer.size());
    return Status::OK();
  }

  ReadQueue* queue() const override { return &queue_; }
  const Reader& undelayed() const { return *reader_; }

 private:
  const std::unique_ptr<Reader> reader_;
  DeviceModel& model_;
  ReadQueue& queue_;
};

// What io_uring is to a real device.
class ModelQueue : public ReadQueue {
 public:
  explicit ModelQueue(DeviceModel& model) : model_(model) {}

  void Read(std::span<BatchedRead* const> reads) override {
    std::vector<uint64_t> sizes;
    for (BatchedRead* read : reads) {
      read->status = dynamic_cast<const ModelReader&>(*read->reader).undelayed().Read(read->offset, read->buffer);
      sizes.push_back(read->buffer.size());
    }
    model_.ReadTogether(sizes);
  }

 private:
  DeviceModel& model_;
};

class ModelWriter : public Writer {
 public:
  ModelWriter(std::unique_ptr<Writer> writer, std::shared_ptr<DeviceModel> model)
      : writer_(std::move(writer)), charger_(std::move(model)) {}

  Status Allocate(uint64_t total_bytes) override { return writer_->Allocate(total_bytes); }

  Status Append(std::string_view data) override {
    charger_.Append(data.size());
    return writer_->Append(data);
  }

  Status Sync() override { return Flushed().Sync(); }
  Status Publish() override { return Flushed().Publish(); }
  Status Close() override { return Flushed().Close(); }

 private:
  Writer& Flushed() {
    charger_.Flush();
    return *writer_;
  }

  const std::unique_ptr<Writer> writer_;
  WriteCharger charger_;
};

class ModelOverwriter : public Overwriter {
 public:
  ModelOverwriter(std::unique_ptr<Overwriter> writer, std::shared_ptr<DeviceModel> model)
      : writer_(std::move(writer)), charger_(std::move(model)) {}

  Status Append(std::string_view data) override {
    charger_.Append(data.size());
    return writer_->Append(data);
  }

  Status Sync() override {
    charger_.Flush();
    return writer_->Sync();
  }

 private:
  const std::unique_ptr<Overwriter> writer_;
  WriteCharger charger_;
};

class ModelDriver : public Driver {
 public:
  ModelDriver(std::unique_ptr<Driver> driver, std::shared_ptr<DeviceModel> model)
      : driver_(std::move(driver)), model_(std::move(model)) {}

  Status Create(const std::string& path, FileKind kind, Staging staging, std::unique_ptr<Writer>* writer) override {
    KAISO_RETURN_IF_ERROR(driver_->Create(path, kind, staging, writer));
    *writer = std::make_unique<ModelWriter>(std::move(*writer), model_);
    return Status::OK();
  }

  Status Open(const std::string& path, FileKind kind, uint64_t size, std::unique_ptr<Reader>* reader) override {
    KAISO_RETURN_IF_ERROR(driver_->Open(path, kind, size, reader));
    *reader = std::make_unique<ModelReader>(std::move(*reader), *model_, queue_);
    return Status::OK();
  }

  Status Overwrite(const std::string& path, uint64_t offset, std::unique_ptr<Overwriter>* writer) override {
    KAISO_RETURN_IF_ERROR(driver_->Overwrite(path, offset, writer));
    *writer = std::make_unique<ModelOverwriter>(std::move(*writer), model_);
    return Status::OK();
  }

  std::vector<std::string> Notes() const override {
    std::vector<std::string> notes = driver_->Notes();
    notes.push_back(model_->Describe());
    return notes;
  }

 private:
  const std::unique_ptr<Driver> driver_;
  const std::shared_ptr<DeviceModel> model_;
  ModelQueue queue_{*model_};
};

}  // namespace

std::unique_ptr<Driver> NewModelDriver(std::unique_ptr<Driver> driver, std::shared_ptr<DeviceModel> model) {
  return std::make_unique<ModelDriver>(std::move(driver), std::move(model));
}

}  // namespace kaiso::storage

#include "profile/profiler.h"

#include <algorithm>
#include <format>
#include <limits>
#include <map>
#include <memory>
#include <random>
#include <ranges>
#include <thread>
#include <vector>

#include "base/file.h"
#include "profile/round.h"

namespace kaiso::storage {
namespace {

constexpr uint32_t kMostCallers = 64;
constexpr uint32_t kCallBytes = kPageBytes;
constexpr uint64_t kMostLogBytes = kMiB;
constexpr int kPasses = 8;

constexpr Seconds kTableTime{1};
constexpr Seconds kStreamTime{0.25};
constexpr int kReadersBesideStream = 4;
constexpr Seconds kPointTime{0.5};
constexpr Seconds kCurveTime{10};

// Some devices compress what they are given.
std::string Noise(size_t size) {
  std::string noise(size, 0);
  std::ranges::generate(noise, std::minstd_rand(std::random_device()()));
  return noise;
}

// The mean of the rounds, less the slowest and the fastest quarter.
ProfilePoint Typical(std::vector<Round>& rounds) {
  std::ranges::sort(rounds, {}, &ProfilePoint::ops_per_second);
  const size_t dropped = (rounds.size() + 1) / 4;
  const auto kept = std::span(rounds).subspan(dropped, rounds.size() - 2 * dropped);
  const auto count = static_cast<double>(kept.size());
  ProfilePoint mean{kept.front().concurrency};
  for (const Round& round : kept) {
    mean.ops_per_second += round.ops_per_second / count;
    mean.mean_latency_micros += round.mean_latency_micros / count;
    mean.p99_latency_micros += round.p99_latency_micros / count;
  }
  return mean;
}

// Calls to memory never wait, so no more of them reach the device at once than there are cores.
// Any fall past that is the cost of switching threads, and must not pass for the device's limit.
void LevelPastTheCores(std::vector<ProfilePoint>& curve) {
  for (size_t level = 1; level < curve.size(); ++level) {
    if (curve[level - 1].concurrency >= CoreCount()) curve[level].ops_per_second = curve[level - 1].ops_per_second;
  }
}

struct Stream {
  uint64_t bytes = 0;
  Seconds took{0};

  double per_second() const { return static_cast<double>(bytes) / took.count(); }
};

class Profiler {
 public:
  Profiler(System& system, Driver& driver, const std::string& directory, uint64_t space_bytes,
           const std::stop_token& stop)
      : system_(system), driver_(driver), directory_(directory), space_bytes_(space_bytes), stop_(stop) {}

  Status MeasureReads(std::vector<ProfilePoint>* curve) {
    const Clock::time_point start = Clock::now();
    const std::string path = JoinPath(directory_, "table");
    Stream written;
    KAISO_RETURN_IF_ERROR(WriteTable(path, space_bytes_, kTableTime, &written));
    const uint64_t size = written.bytes;
    std::unique_ptr<Reader> reader;
    KAISO_RETURN_IF_ERROR(driver_.Open(path, FileKind::kTable, size, &reader));

    const PrepareCaller prepare = [&](uint32_t /*index*/, Caller* caller) {
      caller->most_calls = std::numeric_limits<uint64_t>::max();
      caller->call = [&, random = std::minstd_rand(std::random_device()()),
                      buffer = std::string(kCallBytes, 0)]() mutable {
        return reader->Read(random() % (size / kCallBytes) * kCallBytes, buffer);
      };
      return Status::OK();
    };
    return Sweep(
        start, [&](uint32_t readers, Round* round) { return RunRound(readers, prepare, stop_, round); }, curve);
  }

  Status MeasureWrites(std::vector<ProfilePoint>* curve) {
    // The same at every concurrency, so that a new file's slower first writes weigh alike on all.
    // A driver may keep a page of its own beside each log.
    const uint64_t log_bytes = std::min(kMostLogBytes, RoundDown(space_bytes_ / kMostCallers - kPageBytes, kCallBytes));
    const std::string record = Noise(kCallBytes);

    const PrepareCaller prepare = [&](uint32_t index, Caller* caller) {
      std::unique_ptr<Writer> log;
      KAISO_RETURN_IF_ERROR(
          driver_.Create(JoinPath(directory_, std::format("log-{}", index)), FileKind::kLog, Staging::kInPlace, &log));
      KAISO_RETURN_IF_ERROR(log->Allocate(log_bytes));
      KAISO_RETURN_IF_ERROR(log->Sync());
      caller->most_calls = log_bytes / kCallBytes;
      caller->call = [&record, writer = std::shared_ptr(std::move(log))] {
        KAISO_RETURN_IF_ERROR(writer->Append(record));
        return writer->Sync();
      };
      return Status::OK();
    };
    const auto run = [&](uint32_t writers, Round* round) {
      KAISO_RETURN_IF_ERROR(RemoveFiles());
      return RunRound(writers, prepare, stop_, round);
    };
    return Sweep(Clock::now(), run, curve);
  }

  Status MeasureStreams(DeviceProfile* profile) {
    KAISO_RETURN_IF_ERROR(RemoveFiles());
    const std::string path = JoinPath(directory_, "table");
    Stream alone;
    KAISO_RETURN_IF_ERROR(WriteTable(path, space_bytes_ / 2, kStreamTime, &alone));
    std::unique_ptr<Reader> reader;
    KAISO_RETURN_IF_ERROR(driver_.Open(path, FileKind::kTable, alone.bytes, &reader));
    Stream read;
    std::string piece(std::min(kMiB, alone.bytes), 0);
    for (const auto start = Clock::now(); read.bytes < alone.bytes && read.took < kStreamTime;
         read.took = Clock::now() - start) {
      KAISO_RETURN_IF_ERROR(reader->Read(read.bytes, piece));
      read.bytes += piece.size();
    }

    std::vector<std::jthread> readers;
    while (readers.size() < kReadersBesideStream) {
      readers.emplace_back([&](const std::stop_token& done) {
        std::minstd_rand random(std::random_device{}());
        std::string block(kCallBytes, 0);
        while (!done.stop_requested() && reader->Read(random() % (alone.bytes / kCallBytes) * kCallBytes, block).ok()) {
          std::this_thread::yield();  // Reads of memory never wait, and would only take the writer's core.
        }
      });
    }
    Stream beside;
    KAISO_RETURN_IF_ERROR(WriteTable(path + "-beside", space_bytes_ / 2, kStreamTime, &beside));
    profile->stream_read_bytes_per_second = read.per_second();
    profile->stream_write_bytes_per_second = alone.per_second();
    profile->write_speed_beside_reads = std::min(beside.per_second() / alone.per_second(), 1.0);
    return Status::OK();
  }

  // It syncs, so that the file system has done freeing their blocks before the next round.
  Status RemoveFiles() {
    std::vector<std::string> names;
    KAISO_RETURN_IF_ERROR(ListDirectory(system_, directory_, &names));
    for (const std::string& name : names) KAISO_RETURN_IF_ERROR(RemoveFile(system_, JoinPath(directory_, name)));
    return SyncDirectory(system_, directory_);
  }

 private:
  Status CheckStop() const { return stop_.stop_requested() ? Status::Aborted("profiling was stopped") : Status::OK(); }

  // As large as the space and the time allow.
  Status WriteTable(const std::string& path, uint64_t most_bytes, Seconds most_time, Stream* written) {
    const std::string piece = Noise(std::min(kMiB, RoundDown(most_bytes, kPageBytes)));
    std::unique_ptr<Writer> table;
    KAISO_RETURN_IF_ERROR(driver_.Create(path, FileKind::kTable, Staging::kInPlace, &table));
    KAISO_RETURN_IF_ERROR(table->Allocate(RoundDown(most_bytes, piece.size())));
    const Clock::time_point start = Clock::now();
    do {
      KAISO_RETURN_IF_ERROR(CheckStop());
      KAISO_RETURN_IF_ERROR(table->Append(piece));
      written->bytes += piece.size();
    } while (written->bytes + piece.size() <= most_bytes && Clock::now() - start < most_time);
    KAISO_RETURN_IF_ERROR(table->Sync());
    written->took = Clock::now() - start;
    return table->Close();
  }

  // Passes over the concurrencies several times, so that a burst of other work spoils one round of
  // several points rather than every round of one.
  Status Sweep(Clock::time_point start, const std::function<Status(uint32_t, Round*)>& run,
               std::vector<ProfilePoint>* curve) {
    std::map<uint32_t, std::vector<Round>> rounds;
    std::map<uint32_t, Seconds> spent;
    const auto measure = [&](uint32_t callers) {
      const Clock::time_point before = Clock::now();
      KAISO_RETURN_IF_ERROR(run(callers, &rounds[callers].emplace_back()));
      spent[callers] += Clock::now() - before;
      return CheckStop();
    };

    std::vector<uint32_t> reached;
    for (uint32_t callers = 1; callers <= kMostCallers; callers *= 2) {
      KAISO_RETURN_IF_ERROR(measure(callers));
      reached.push_back(callers);
      // Twice the callers take twice as long on a device that does not scale, and more on one that suffers.
      if (Clock::now() + 2.5 * spent[callers] > start + kCurveTime) break;
    }
    for (int pass = 1; pass < kPasses; ++pass) {
      // In a fixed order, a cloud disk's periodic throttling would fall on the same points every time.
      std::ranges::shuffle(reached, std::random_device());
      for (const uint32_t callers : reached) {
        if (spent[callers] < kPointTime && Clock::now() < start + kCurveTime) KAISO_RETURN_IF_ERROR(measure(callers));
      }
    }
    std::ranges::transform(rounds | std::views::values, std::back_inserter(*curve), Typical);
    if (!std::ranges::all_of(rounds[1], &Round::waited)) LevelPastTheCores(*curve);
    return Status::OK();
  }

  System& system_;
  Driver& driver_;
  const std::string& directory_;
  const uint64_t space_bytes_;
  const std::stop_token& stop_;
};

}  // namespace

Status MeasureDevice(System& system, Driver& driver, const std::string& directory, uint64_t space_bytes,
                     const std::stop_token& stop, DeviceProfile* profile) {
  if (space_bytes < kLeastProfileBytes) {
    return Status::NoSpace(std::format("profiling {} needs {} free bytes, and has {}: raise the device's capacity",
                                       directory, kLeastProfileBytes, space_bytes));
  }
  Profiler profiler(system, driver, directory, std::min(space_bytes, kMostProfileBytes), stop);
  DeviceProfile measured{.source = "measured", .read_bytes = kCallBytes, .write_bytes = kCallBytes};
  Status status = profiler.MeasureReads(&measured.reads);
  if (status.ok()) status = profiler.MeasureWrites(&measured.writes);
  // Streams would take too long on a very slow device.
  if (status.ok() && measured.reads.front().ops_per_second * kStreamTime.count() >= 1)
    status = profiler.MeasureStreams(&measured);
  Status removed = profiler.RemoveFiles();
  if (!status.ok()) return status;
  if (!removed.ok()) return removed;
  measured.measured_unix_seconds = std::chrono::system_clock::to_time_t(std::chrono::system_clock::now());
  *profile = std::move(measured);
  return Status::OK();
}

}  // namespace kaiso::storage

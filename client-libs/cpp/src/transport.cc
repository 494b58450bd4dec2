#include "transport.h"

#include <grpcpp/alarm.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/security/credentials.h>

#include <list>
#include <mutex>

#include "codec.h"
#include "limits.h"

namespace kaiso::internal {
namespace {

// Agents accept a ping every second, and themselves ping after 10 silent ones.
constexpr int kKeepaliveMs = 10'000;
constexpr int kKeepaliveTimeoutMs = 20'000;
// A larger buffer for received messages is given back after its use.
constexpr std::size_t kKeptBufferBytes = 1 << 20;

// What the completion queue's tags point to.
using Completion = std::function<void(bool ok)>;

gpr_timespec After(Clock::duration delay) {
  return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                      gpr_time_from_nanos(std::chrono::nanoseconds(delay).count(), GPR_TIMESPAN));
}

Failure Explain(const std::string& endpoint, const grpc::Status& status) {
  const std::string message = status.error_message();
  switch (status.error_code()) {
    case grpc::UNIMPLEMENTED:
      return {{Code::kUnsupported, endpoint + " is not a Kaiso agent: " + message}};
    case grpc::INVALID_ARGUMENT:
      return {{Code::kInvalid, endpoint + " refused the client: " + message}};
    case grpc::UNAUTHENTICATED:
      return {{Code::kUnauthenticated, endpoint + " refused the client: " + message}};
    case grpc::PERMISSION_DENIED:
      return {{Code::kPermissionDenied, endpoint + " refused the client: " + message}};
    default:
      if (std::optional<Status> fault = CertificateFault(endpoint, message)) return {*std::move(fault)};
      // gRPC wraps this plain cause in several layers of its own.
      if (message.find("Connection refused") != std::string::npos) {
        return Unreachable("cannot connect to " + endpoint + ": connection refused");
      }
      return Unreachable("no answer from " + endpoint + ": " + message);
  }
}

class GrpcStream final : public Stream {
 public:
  GrpcStream(std::string endpoint, Handlers handlers)
      : endpoint_(std::move(endpoint)), handlers_(std::move(handlers)) {}

  grpc::ClientContext& context() { return context_; }
  bool is_over() const { return pending_ == 0; }

  void Start(const std::shared_ptr<grpc::Channel>& channel, const char* method, grpc::CompletionQueue& queue) {
    call_ = grpc::GenericStub(channel).PrepareCall(&context_, method, &queue);
    call_->StartCall(Expect(started_));
  }

  void Write(std::string_view message, bool is_last) override {
    const grpc::Slice slice(message.data(), message.size());
    grpc::WriteOptions options;
    if (is_last) options.set_last_message();
    wrote_last_ = is_last;
    call_->Write(grpc::ByteBuffer(&slice, 1), options, Expect(written_));
  }

  void Cancel() override { context_.TryCancel(); }

  void Abandon() {
    handlers_ = {[](Stream&) {}, [](Stream&, std::string_view) {}, [](const Ending&) {}};
    Cancel();
  }

 private:
  void* Expect(Completion& completion) { return ++pending_, &completion; }

  Completion Handle(void (GrpcStream::*step)(bool)) {
    return [this, step](bool ok) { --pending_, (this->*step)(ok); };
  }

  void OnStarted(bool ok) {
    if (!ok) return Finish();
    call_->Read(&incoming_, Expect(read_));
    handlers_.writable(*this);
  }

  // After a failed write, the read learns the cause.
  void OnWritten(bool ok) {
    if (ok && !finishing_ && !wrote_last_) handlers_.writable(*this);
  }

  void OnRead(bool ok) {
    std::vector<grpc::Slice> slices;
    if (!ok || !incoming_.Dump(&slices).ok()) return Finish();
    message_.reserve(incoming_.Length());
    incoming_.Clear();
    call_->Read(&incoming_, Expect(read_));
    for (const grpc::Slice& slice : slices) message_.append(reinterpret_cast<const char*>(slice.begin()), slice.size());
    handlers_.received(*this, message_);
    message_.clear();
    if (message_.capacity() > kKeptBufferBytes) message_.shrink_to_fit();
  }

  void Finish() {
    finishing_ = true;
    call_->Finish(&status_, Expect(finished_));
  }

  void OnFinished(bool /*ok*/) {
    const std::optional<Failure> own = DecodeStatusDetails(status_.error_details());
    // Only the agent can say that what was sent was not applied.
    handlers_.ended({own ? *own : Explain(endpoint_, status_).WithOutcome(true), own.has_value()});
  }

  std::string endpoint_;
  Handlers handlers_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> call_;
  grpc::ByteBuffer incoming_;
  std::string message_;
  grpc::Status status_;
  int pending_ = 0;
  bool wrote_last_ = false;
  bool finishing_ = false;
  Completion started_ = Handle(&GrpcStream::OnStarted);
  Completion written_ = Handle(&GrpcStream::OnWritten);
  Completion read_ = Handle(&GrpcStream::OnRead);
  Completion finished_ = Handle(&GrpcStream::OnFinished);
};

class GrpcTransport final : public Transport {
 public:
  GrpcTransport(Config config, Certificates certificates)
      : config_(std::move(config)), certificates_(std::move(certificates)) {
    HangBell();
  }

  ~GrpcTransport() override {
    for (GrpcStream& stream : streams_) stream.Abandon();
    while (!streams_.empty()) GrpcTransport::Poll(std::nullopt);
    bell_.Cancel();
    queue_.Shutdown();
    void* tag = nullptr;
    for (bool ok = false; queue_.Next(&tag, &ok);) {
    }
  }

  void Open(const std::string& endpoint, const char* method, std::optional<Clock::duration> timeout,
            Stream::Handlers handlers) override {
    GrpcStream& stream = streams_.emplace_back(endpoint, std::move(handlers));
    if (timeout) stream.context().set_deadline(After(*timeout));
    if (!config_.token.empty()) stream.context().AddMetadata("authorization", "Bearer " + config_.token);
    if (config_.low_priority) stream.context().AddMetadata("kaiso-priority", "low");
    stream.Start(Dial(endpoint, timeout), method, queue_);
  }

  void Poll(std::optional<Clock::time_point> deadline) override {
    const gpr_timespec until = deadline ? After(*deadline - Clock::now()) : gpr_inf_future(GPR_CLOCK_MONOTONIC);
    void* tag = nullptr;
    bool ok = false;
    if (queue_.AsyncNext(&tag, &ok, until) != grpc::CompletionQueue::GOT_EVENT) return;
    (*static_cast<Completion*>(tag))(ok);
    streams_.remove_if([](const GrpcStream& stream) { return stream.is_over(); });
  }

  // An alarm that is cancelled completes here and now. One that is set for now would pass two more threads.
  void Wake() override {
    const std::scoped_lock lock(bell_mutex_);
    if (!std::exchange(rung_, true)) bell_.Cancel();
  }

 private:
  void HangBell() {
    const std::scoped_lock lock(bell_mutex_);
    rung_ = false;
    bell_.Set(&queue_, After(std::chrono::hours(24)), &bell_rang_);
  }

  std::shared_ptr<grpc::Channel> Dial(const std::string& endpoint, std::optional<Clock::duration> timeout) {
    grpc::ChannelArguments arguments;
    if (timeout) {
      // This also bounds an attempt to connect, which would keep its socket for 20 seconds after the call has ended.
      arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, static_cast<int>(*timeout / std::chrono::milliseconds(1)));
    }
    arguments.SetMaxReceiveMessageSize(kMessageBytes);
    arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMs);
    arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kKeepaliveTimeoutMs);
    arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
    arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
    arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
    if (!config_.tls.server_name.empty()) arguments.SetSslTargetNameOverride(config_.tls.server_name);
    return grpc::CreateCustomChannel("dns:///" + endpoint, Credentials(), arguments);
  }

  std::shared_ptr<grpc::ChannelCredentials> Credentials() {
    if (!UsesTls(config_.tls)) return grpc::InsecureChannelCredentials();
    // In the middle of a rotation the files may not fit together. The last that did still serve.
    if (Result<Certificates> fresh = ReadCertificates(config_.tls); fresh.ok()) certificates_ = *std::move(fresh);
    return grpc::SslCredentials({certificates_.authorities, certificates_.key, certificates_.chain});
  }

  const Config config_;
  Certificates certificates_;
  grpc::CompletionQueue queue_;
  std::list<GrpcStream> streams_;

  std::mutex bell_mutex_;
  grpc::Alarm bell_;
  bool rung_ = false;
  Completion bell_rang_ = [this](bool) { HangBell(); };
};

}  // namespace

std::unique_ptr<Transport> Transport::Create(const Config& config, Certificates certificates) {
  return std::make_unique<GrpcTransport>(config, std::move(certificates));
}

}  // namespace kaiso::internal

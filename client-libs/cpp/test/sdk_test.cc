// What is particular to C++, and needs no agent. e2e/conformance tests the calls.
#include <arpa/inet.h>
#include <gtest/gtest.h>
#include <sys/socket.h>
#include <unistd.h>

#include <future>
#include <ranges>
#include <sstream>

#include "kaiso/client.h"
#include "src/routing.h"

namespace kaiso {
namespace {

using namespace std::chrono_literals;

static_assert(std::ranges::input_range<Scanner>);

// A client of a server that takes connections and never answers, so that calls stay under way.
class SilentServer : public testing::Test {
 protected:
  ~SilentServer() override { close(listener_); }

  std::string Listen() const {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    EXPECT_TRUE(bind(listener_, generic, size) == 0 && listen(listener_, 16) == 0 &&
                getsockname(listener_, generic, &size) == 0);
    return "127.0.0.1:" + std::to_string(ntohs(address.sin_port));
  }

  // Runs `work` in a callback on the client's thread, and waits for it.
  void InCallback(const std::function<void()>& work) {
    for (bool ran = false; !ran;) {
      std::promise<bool> done;
      std::future<bool> outcome = done.get_future();
      keyspace_.GetAsync("k", {.timeout = 20ms}).Then([&work, done = std::move(done)](const Result<Entry>&) mutable {
        const bool there = internal::OnClientThread();
        if (there) work();
        done.set_value(there);
      });
      ran = outcome.get();
    }
  }

  const int listener_ = socket(AF_INET, SOCK_STREAM, 0);
  std::optional<Client> client_ = *Client::Create({.endpoints = {Listen()}, .timeout = 1h});
  const Keyspace keyspace_ = client_->keyspace();
};

// The least that a coroutine needs.
struct Detached {
  struct promise_type {
    Detached get_return_object() { return {}; }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::terminate(); }
  };
};

Detached AwaitTwo(const Keyspace& keyspace, std::promise<std::pair<Code, Code>> codes) {
  const Result<Entry> at_once = co_await keyspace.GetAsync("");
  const Status later = co_await keyspace.DeleteAsync("k", {.timeout = 20ms});
  codes.set_value({at_once.status().code, later.code});
}

TEST_F(SilentServer, ACoroutineAwaitsCalls) {
  std::promise<std::pair<Code, Code>> codes;
  auto outcome = codes.get_future();
  AwaitTwo(keyspace_, std::move(codes));
  EXPECT_EQ(outcome.get(), std::pair(Code::kInvalid, Code::kTimeout));
}

TEST_F(SilentServer, WaitingInACallbackFailsInPlaceOfADeadlock) {
  InCallback([&] { EXPECT_EQ(keyspace_.Get("k").status().code, Code::kInvalid); });
}

TEST_F(SilentServer, ACallbackMayDestroyTheClient) {
  InCallback([&] { client_.reset(); });
  EXPECT_EQ(keyspace_.Delete("k").code, Code::kClosed);
}

TEST_F(SilentServer, CloseEndsTheCallsUnderWayBeforeItReturns) {
  Status ended;
  keyspace_.DeleteAsync("k", {.timeout = std::chrono::milliseconds::max()}).Then([&](Status status) {
    ended = std::move(status);
  });
  client_->Close();
  EXPECT_EQ(ended.code, Code::kClosed);
  EXPECT_FALSE(ended.may_have_applied);
}

TEST_F(SilentServer, CallsCannotPileUpWithoutBound) {
  // Within a callback, no call can start or end.
  InCallback([&] {
    for (int held = 1; held < 100'000; ++held) (void)keyspace_.DeleteAsync("k");
    const Status refusal = keyspace_.DeleteAsync("k").Get();
    EXPECT_EQ(refusal.code, Code::kOverloaded);
    EXPECT_EQ(refusal.limit, "client_queue");
  });
}

TEST_F(SilentServer, AScanYieldsItsFailureOnceAndEnds) {
  std::vector<Code> codes;
  for (const Result<Entry>& entry : keyspace_.Scan({}, {.timeout = 20ms})) codes.push_back(entry.status().code);
  EXPECT_EQ(codes, std::vector{Code::kTimeout});
}

TEST(Result, AFailureHasNoValue) {
  const Result<Client> client = Client::Create({});
  EXPECT_THROW((void)client->keyspace(), std::logic_error);
}

// A shard is ID@EPOCH:START-END.
internal::ShardRoutes Parse(const std::string& text) {
  internal::ShardRoutes shards;
  std::istringstream words(text);
  for (std::string word; words >> word;) {
    const std::size_t dash = word.find('-');
    shards.push_back({std::stoull(word), std::stoull(word.substr(2)), word.substr(4, dash - 4), word.substr(dash + 1)});
  }
  return shards;
}

TEST(Routing, TheGreaterEpochTakesEachRoutingKey) {
  const char* const cases[][3] = {
      {"", "1@1:-", "1@1:-"},
      {"1@1:-", "1@2:-m 2@2:m-", "1@2:-m 2@2:m-"},
      {"1@3:-g 3@3:g-m 2@2:m-", "1@2:-m 2@3:m-t 4@3:t-", "1@3:-g 3@3:g-m 2@3:m-t 4@3:t-"},
      {"1@1:-", "3@3:g-m", "1@1:-g 3@3:g-m 1@1:m-"},
      {"1@2:-g", "3@3:m-t", "1@2:-g 3@3:m-t"},
  };
  for (const auto& [one, other, merged] : cases) {
    EXPECT_TRUE(LatestShards(Parse(one), Parse(other)) == Parse(merged)) << one << " with " << other;
    EXPECT_TRUE(LatestShards(Parse(other), Parse(one)) == Parse(merged)) << other << " with " << one;
  }
}

TEST(Routing, GapsHaveNoShard) {
  const internal::ShardRoutes shards = Parse("1@1:-g 2@1:m-t");
  EXPECT_EQ(ShardOf(shards, "g"), nullptr);
  EXPECT_EQ(ShardOf(shards, "m"), &shards[1]);
  EXPECT_EQ(ShardBelow(shards, "g"), &shards[0]);
  EXPECT_EQ(ShardBelow(shards, "m"), nullptr);
  EXPECT_EQ(ShardBelow(shards, ""), nullptr);
}

}  // namespace
}  // namespace kaiso

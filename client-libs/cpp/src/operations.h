// The operations that are not exactly one call.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "call.h"
#include "kaiso/future.h"

namespace kaiso::internal {

template <typename R>
using Promise = std::shared_ptr<Rendezvous<R>>;

void StartMultiGet(const Errand& errand, std::vector<std::string> keys, std::chrono::milliseconds max_staleness,
                   Promise<Result<std::vector<Result<Entry>>>> promise);

// Without a timeout, each step gets the client's.
void StartDeleteRange(Core& core, RouteCache& routes, const Range& range, Timeout timeout, Promise<Status> promise);

// Waits for routes, if there are none yet, and sends nothing else.
Future<Result<Division>> Divide(Core& core, RouteCache& routes, const Range& range, Timeout timeout);

}  // namespace kaiso::internal

#include "routing.h"

#include <algorithm>
#include <set>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace kaiso::internal {
namespace {

bool EndsAfter(std::string_view end, std::string_view key) { return end.empty() || key < end; }

std::string EarlierEnd(const std::string& a, const std::string& b) { return !b.empty() && EndsAfter(a, b) ? b : a; }

// The first key after all that have the prefix, or "" if there is none.
std::string PrefixEnd(std::string_view prefix) {
  std::string end(prefix.substr(0, prefix.find_last_not_of('\xff') + 1));
  if (!end.empty()) end.back() = static_cast<char>(static_cast<unsigned char>(end.back()) + 1);
  return end;
}

std::string_view Group(const Partitioning& rule, std::string_view key) {
  if (rule.prefix_bytes > 0) return key.substr(0, rule.prefix_bytes);
  if (rule.delimiter.empty() || rule.fields == 0) return key;
  std::size_t end = 0;
  for (std::size_t field = 0; field < rule.fields; ++field) {
    end = key.find(rule.delimiter, end);
    if (end == std::string_view::npos) return key;
    end += rule.delimiter.size();
  }
  return key.substr(0, end);
}

// The first key after a group, or "" if there is none.
std::string GroupEnd(const Partitioning& rule, std::string_view group) {
  std::string next = std::string(group) + '\0';
  return Group(rule, next) == group ? PrefixEnd(group) : next;
}

std::string UnderHash(std::string_view group, std::string_view key) {
  XXH64_canonical_t big_endian;
  XXH64_canonicalFromHash(&big_endian, XXH64(group.data(), group.size(), 0));
  return std::string(std::begin(big_endian.digest), std::end(big_endian.digest)).append(key);
}

}  // namespace

Position Position::Of(const Range& range, bool reverse) {
  return {Kind::kSpan, std::max(range.start, range.prefix), EarlierEnd(PrefixEnd(range.prefix), range.end), reverse};
}

std::string Partitioning::RoutingKeyOf(std::string_view key) const {
  return hashed ? UnderHash(Group(*this, key), key) : std::string(key);
}

std::string Partitioning::RoutingKey(const Position& position) const {
  if (position.kind == Position::Kind::kKey) return RoutingKeyOf(position.key);
  if (position.kind == Position::Kind::kRoutingKey) return position.key;
  const Part cover = Cover(position);
  return position.reverse ? EarlierEnd(cover.end, position.within.end) : std::max(cover.start, position.within.start);
}

Part Partitioning::Cover(const Position& span) const {
  if (!hashed || !EndsAfter(span.end, span.key) || (span.key.empty() && span.end.empty())) return {span.key, span.end};
  const std::string_view group = Group(*this, span.key);
  if (const std::string end = GroupEnd(*this, group); !end.empty() && EndsAfter(span.end, end)) return {};
  return {UnderHash(group, span.key), span.end.empty() ? PrefixEnd(UnderHash(group, "")) : UnderHash(group, span.end)};
}

const ShardRoute* ShardOf(const ShardRoutes& shards, std::string_view routing_key) {
  const auto found =
      std::ranges::partition_point(shards, [&](const ShardRoute& s) { return !EndsAfter(s.end, routing_key); });
  return found == shards.end() || routing_key < found->start ? nullptr : &*found;
}

const ShardRoute* ShardBelow(const ShardRoutes& shards, std::string_view end) {
  const auto after = std::ranges::partition_point(shards, [&](const ShardRoute& s) { return EndsAfter(end, s.start); });
  if (after == shards.begin()) return nullptr;
  const ShardRoute& found = *std::prev(after);
  return !found.end.empty() && EndsAfter(end, found.end) ? nullptr : &found;
}

std::vector<Part> PartsOf(const ShardRoutes& shards, const Part& cover) {
  std::vector<Part> parts(1);
  for (const ShardRoute& shard : shards) {
    if (shard.start <= cover.start || !EndsAfter(cover.end, shard.start)) continue;
    parts.back().end = shard.start;
    parts.push_back({shard.start});
  }
  return parts;
}

ShardRoutes LatestShards(const ShardRoutes& known, const ShardRoutes& told) {
  std::set<std::string_view> bounds;
  for (const ShardRoutes* shards : {&known, &told}) {
    for (const ShardRoute& shard : *shards) bounds.insert({shard.start, shard.end});
  }
  ShardRoutes merged;
  bool last_is_open = false;
  for (const std::string_view bound : bounds) {
    const ShardRoute* latest = ShardOf(told, bound);
    if (const ShardRoute* rival = ShardOf(known, bound); !latest || (rival && rival->epoch > latest->epoch)) {
      latest = rival;
    }
    if (last_is_open) {
      if (latest && latest->SameEpoch(merged.back())) continue;
      merged.back().end = bound;
    }
    last_is_open = latest != nullptr;
    if (latest) merged.push_back({latest->id, latest->epoch, std::string(bound), {}, latest->replica_ids});
  }
  return merged;
}

}  // namespace kaiso::internal

#pragma once

#include <array>
#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "base/json.h"

namespace kaiso::storage {

// Makes small random changes to valid input, for fuzz tests.
class Mutator {
 public:
  explicit Mutator(uint64_t seed) : random_(seed) {}

  uint64_t Below(uint64_t bound) { return random_() % bound; }

  // One that lies near `usual` or at an edge.
  uint64_t Number(uint64_t usual) {
    const std::array<uint64_t, 8> numbers{
        0, 1, usual - 1, usual + 1, usual * 2, UINT64_MAX - Below(64), Below(300), uint64_t{1} << Below(64)};
    return numbers.at(Below(numbers.size()));
  }

  std::string Bytes(std::string bytes) {
    for (uint64_t changes = 1 + Below(3); changes > 0 && !bytes.empty(); --changes) {
      const size_t at = Below(bytes.size());
      const size_t length = std::min<size_t>(1 + Below(uint64_t{1} << Below(10)), bytes.size() - at);
      switch (Below(6)) {
        case 0:
          bytes.erase(at, length);
          break;
        case 1:
          bytes.insert(Below(bytes.size()), bytes.substr(at, length));
          break;
        case 2:
          bytes.replace(at, length, length, '\0');
          break;
        case 3:
          bytes.resize(at);
          break;
        default:
          bytes[at] = static_cast<char>(bytes[at] ^ (1 + Below(255)));
      }
    }
    return bytes;
  }

  // Most results are still JSON, so that they reach the code behind the JSON parser.
  std::string JsonText(const std::string& text) {
    if (Below(8) == 0) return Bytes(text);
    Json root = Json::parse(text);
    for (uint64_t changes = 1 + Below(2); changes > 0; --changes) {
      std::vector<Json*> nodes{&root};
      for (size_t i = 0; i < nodes.size(); ++i) {
        if (!nodes[i]->is_structured()) continue;
        for (Json& child : *nodes[i]) nodes.push_back(&child);
      }
      const Json other = *nodes[Below(nodes.size())];
      Change(*nodes[Below(nodes.size())], other);
    }
    return Dump(root);
  }

 private:
  void Change(Json& node, const Json& other) {
    static const Json odd =
        Json::parse(R"([null, true, -1, 0.5, 1e300, -1e300, "", "x", "18446744073709551616", [], {}, [[]]])");
    if (const uint64_t way = Below(8); way == 0) {
      node = odd[Below(odd.size())];
    } else if (way == 1) {
      node = other;
    } else if (node.is_number()) {
      node = Number(node.is_number_unsigned() ? node.get<uint64_t>() : 1);
    } else if (node.is_boolean()) {
      node = !node.get<bool>();
    } else if (node.is_string()) {
      node = other.is_string() ? other : Json(Bytes(node.get<std::string>()));
    } else if (!node.empty()) {
      ChangeElement(node);
    }
  }

  // Removes one, or adds it a second time.
  void ChangeElement(Json& node) {
    auto element = node.begin();
    for (uint64_t skipped = Below(node.size()); skipped > 0; --skipped) ++element;
    const Json value = *element;
    if (Below(2) == 0) {
      node.erase(element);
    } else if (node.is_array()) {
      node.push_back(value);
    } else {
      node[Bytes(element.key())] = value;
    }
  }

  std::mt19937_64 random_;
};

}  // namespace kaiso::storage

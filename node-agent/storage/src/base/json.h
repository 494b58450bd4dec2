#pragma once

#include <format>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "base/document.h"
#include "base/status.h"

namespace kaiso::storage {

using Json = nlohmann::json;

// Paths and messages may hold any bytes, and JSON only UTF-8.
inline std::string Dump(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

// A field that may be absent, or a number in quotes, as Protobuf's JSON writes 64-bit ones.
template <typename Number>
Number NumberAt(const Json& object, const char* name, Number absent = 0) {
  const auto field = object.find(name);
  if (field == object.end()) return absent;
  return field->is_string() ? Json::parse(field->get<std::string>()).get<Number>() : field->get<Number>();
}

// Only one of those from 0 to `last`. The library would cut any number to the type's width.
template <typename Enum>
Enum EnumOf(const Json& json, Enum last) {
  if (!json.is_number_unsigned() || json.get<uint64_t>() > static_cast<uint64_t>(last))
    throw Json::out_of_range::create(406, "a state is unknown to this version of Kaiso", &json);
  return static_cast<Enum>(json.get<uint64_t>());
}

// An array that may be absent or null.
inline Json ArrayAt(const Json& object, const char* name) {
  const auto field = object.find(name);
  return field == object.end() || field->is_null() ? Json::array() : *field;
}

// Runs `read`, a function from Json to Status, and turns what it throws into InvalidArgument.
template <typename Read>
Status ParseJson(std::string_view text, std::string_view what, Read read) {
  try {
    return read(Json::parse(text));
  } catch (const Json::exception& error) {
    return Status::InvalidArgument(std::format("{} is malformed: {}", what, error.what()));
  }
}

template <typename Value>
Status ReadJsonDocument(System& system, const std::string& path, Value* value) {
  std::string content;
  KAISO_RETURN_IF_ERROR(ReadDocument(system, path, &content));
  return ParseJson(content, path, [&](const Json& json) {
    json.get_to(*value);
    return Status::OK();
  });
}

}  // namespace kaiso::storage

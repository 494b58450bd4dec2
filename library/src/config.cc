#include "config.h"

#include <fcntl.h>
#include <yaml.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <filesystem>
#include <format>
#include <map>
#include <optional>
#include <sstream>
#include <stdexcept>

#include "base/file.h"
#include "model/device_model.h"

namespace kaiso::storage::library {
namespace {

constexpr uint64_t kMaxConfigBytes = 64 * kKiB;

struct Mistake : std::runtime_error {
  Mistake(const yaml_mark_t& mark, const std::string& what)
      : runtime_error(std::format("line {}: {}", mark.line + 1, what)) {}
};

std::string Lowercase(std::string text) {
  for (char& letter : text) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text;
}

// As the command line reads them: 512MiB, 512Mi, 2GB, 1.5 GiB or plain bytes.
std::optional<uint64_t> ParseSize(const std::string& text) {
  double count = 0;
  const char* end = text.data() + text.size();
  const auto number = std::from_chars(text.data(), end, count, std::chars_format::fixed);
  if (number.ec != std::errc() || !(count >= 0)) return std::nullopt;
  std::string unit = Lowercase({number.ptr, end});
  if (unit.starts_with(' ')) unit.erase(0, 1);
  if (unit.ends_with('b')) unit.pop_back();
  if (unit.empty() && text.find('.') != std::string::npos) return std::nullopt;
  if (!unit.empty()) {
    const size_t power = std::string_view("kmgtpe").find(unit.front());
    const bool binary = unit.substr(1) == "i";
    if (power == std::string_view::npos || (unit.size() > 1 && !binary)) return std::nullopt;
    count *= std::pow(binary ? 1024 : 1000, power + 1);
  }
  return static_cast<uint64_t>(std::min(count, 2 * static_cast<double>(kMostCapacityBytes)));
}

// The parser's own messages do not name these, and they are hard to see.
std::string LikelyCause(std::string_view text, size_t failed_line) {
  std::istringstream lines{std::string(text)};
  std::string cause;
  std::string line;
  for (size_t number = 0; number <= failed_line && std::getline(lines, line); ++number) {
    if (line.find(":\u00a0") != std::string::npos) cause = std::format("; line {} has a no-break space", number + 1);
    if (number < failed_line) continue;
    if (line.find('\t') < line.find_first_not_of(" \t")) cause = "; indent with spaces, not tabs";
    if (line.starts_with("```")) cause = "; remove the Markdown fence";
  }
  return cause;
}

class Document {
 public:
  Document(yaml_parser_t& parser, std::string_view text) {
    if (yaml_parser_load(&parser, &document_) != 0) return;
    const std::string problem = parser.problem != nullptr ? parser.problem : "it is not YAML";
    if (parser.error == YAML_READER_ERROR) throw std::runtime_error(problem + "; save the file as UTF-8");
    throw Mistake(parser.problem_mark, problem + LikelyCause(text, parser.problem_mark.line));
  }
  Document(const Document&) = delete;
  ~Document() { yaml_document_delete(&document_); }

  // Null at the end of the file.
  const yaml_node_t* root() { return yaml_document_get_root_node(&document_); }
  const yaml_node_t& At(int index) { return *yaml_document_get_node(&document_, index); }

 private:
  yaml_document_t document_{};
};

std::string TextOf(const yaml_node_t& node, const std::string& what) {
  if (node.type != YAML_SCALAR_NODE) throw Mistake(node.start_mark, what + " must be a single value");
  std::string text(reinterpret_cast<const char*>(node.data.scalar.value), node.data.scalar.length);
  const bool is_null = node.data.scalar.style == YAML_PLAIN_SCALAR_STYLE && (text == "~" || Lowercase(text) == "null");
  if (text.empty() || is_null) throw Mistake(node.start_mark, what + " has no value");
  if (text.find('\0') != std::string::npos) throw Mistake(node.start_mark, what + " has a zero byte");
  return text;
}

// A mapping, with no field that is unknown or repeated.
class Fields {
 public:
  Fields(Document& document, const yaml_node_t& node, const std::vector<std::string>& known) : start_(node.start_mark) {
    std::string choices;
    for (const std::string& name : known) choices += (choices.empty() ? "" : ", ") + name;
    if (node.type != YAML_MAPPING_NODE) throw Mistake(start_, "expected fields, from among " + choices);
    for (const yaml_node_pair_t& pair : std::span(node.data.mapping.pairs.start, node.data.mapping.pairs.top)) {
      const yaml_node_t& key = document.At(pair.key);
      const std::string name = TextOf(key, "a field's name");
      if (std::ranges::count(known, name) == 0) {
        throw Mistake(key.start_mark, std::format("unknown field \"{}\": choose from {}", name, choices));
      }
      if (!values_.emplace(name, &document.At(pair.value)).second) throw Mistake(key.start_mark, name + " is repeated");
    }
  }

  bool Has(const std::string& name) const { return values_.contains(name); }

  const yaml_node_t& At(const std::string& name) const {
    if (!Has(name)) throw Mistake(start_, name + " is missing");
    return *values_.at(name);
  }

  std::string Text(const std::string& name) const { return TextOf(At(name), name); }

  [[noreturn]] void Refuse(const std::string& name, const std::string& expected) const {
    throw Mistake(At(name).start_mark, std::format("{} must be {}, not \"{}\"", name, expected, Text(name)));
  }

  // Whether the field names the other choice, and not the usual one.
  bool Chooses(const std::string& name, const std::string& other, const std::string& usual) const {
    const std::string choice = Has(name) ? Lowercase(Text(name)) : usual;
    if (choice != other && choice != usual) Refuse(name, usual + " or " + other);
    return choice == other;
  }

  bool Flag(const std::string& name) const { return Chooses(name, "true", "false"); }

 private:
  const yaml_mark_t start_;
  std::map<std::string, const yaml_node_t*> values_;
};

ModelConfig ReadModel(Document& document, const yaml_node_t& node) {
  const Fields fields(document, node, {"preset", "slowdown"});
  ModelConfig model{fields.Text("preset")};
  if (fields.Has("slowdown")) {
    const std::string text = fields.Text("slowdown");
    const auto number = std::from_chars(text.data(), text.data() + text.size(), model.slowdown);
    if (number.ec != std::errc() || number.ptr != text.data() + text.size()) fields.Refuse("slowdown", "a number");
  }
  std::shared_ptr<DeviceModel> unused;
  const Status known = DeviceModel::Create(model.preset, model.slowdown, &unused);
  if (!known.ok()) throw Mistake(node.start_mark, MessageOf(known));
  return model;
}

TierConfig ReadTier(Document& document, const yaml_node_t& node, const std::filesystem::path& folder) {
  const Fields fields(document, node,
                      {"name", "path", "capacity", "driver", "role", "allowVolatile", "buffered", "model"});
  TierConfig tier{.name = fields.Text("name"),
                  .driver = fields.Chooses("driver", "pmem", "posix") ? DriverKind::kPmem : DriverKind::kPosix,
                  .role = fields.Chooses("role", "cache", "data") ? TierRole::kCache : TierRole::kData,
                  .allow_volatile = fields.Flag("allowVolatile"),
                  .buffered = fields.Flag("buffered")};
  const std::optional<uint64_t> capacity = ParseSize(fields.Text("capacity"));
  if (!capacity) fields.Refuse("capacity", "a size like 512MiB, 512Mi or 2GB");
  tier.devices.push_back({.path = folder / fields.Text("path"), .capacity_bytes = *capacity});
  if (fields.Has("model")) tier.model = ReadModel(document, fields.At("model"));
  return tier;
}

Config ParseConfig(const std::string& text, const std::filesystem::path& folder) {
  yaml_parser_t parser;
  yaml_parser_initialize(&parser);
  const std::unique_ptr<yaml_parser_t, void (*)(yaml_parser_t*)> release(&parser, yaml_parser_delete);
  yaml_parser_set_input_string(&parser, reinterpret_cast<const unsigned char*>(text.data()), text.size());
  Document document(parser, text);
  if (document.root() == nullptr) throw std::runtime_error("it is empty: list the tiers");
  while (true) {
    Document next(parser, text);
    const yaml_node_t* root = next.root();
    if (root == nullptr) break;
    if (root->type != YAML_SCALAR_NODE || root->data.scalar.length > 0) {
      throw Mistake(root->start_mark, "a second document begins; give each database a file of its own");
    }
  }

  const Fields fields(document, *document.root(), {"tiers", "skipProfiling"});
  Config config{.skip_profiling = fields.Flag("skipProfiling")};
  const yaml_node_t& tiers = fields.At("tiers");
  if (tiers.type != YAML_SEQUENCE_NODE) throw Mistake(tiers.start_mark, "tiers must be a list");
  for (const int item : std::span(tiers.data.sequence.items.start, tiers.data.sequence.items.top)) {
    config.tiers.push_back(ReadTier(document, document.At(item), folder));
  }
  if (config.tiers.empty() || config.tiers.back().role != TierRole::kData) {
    throw Mistake(tiers.start_mark, "the last tier must be the database's own folder, with the role \"data\"");
  }
  return config;
}

}  // namespace

Status ReadConfig(const std::string& path, Config* config) {
  File file;
  KAISO_RETURN_IF_ERROR(File::Open(System::Real(), path, O_RDONLY, &file));
  std::string text(kMaxConfigBytes + 1, '\0');
  size_t got = 0;
  KAISO_RETURN_IF_ERROR(FromErrno(file.system().Read(file.fd(), 0, text, &got), "read", path));
  if (got > kMaxConfigBytes) return Status::InvalidArgument(path + " is past a config's limit of 64 KiB");
  text.resize(got);
  try {
    *config = ParseConfig(text, std::filesystem::absolute(path).parent_path());
    return Status::OK();
  } catch (const std::runtime_error& mistake) {
    return Status::InvalidArgument(path, mistake.what());
  }
}

}  // namespace kaiso::storage::library

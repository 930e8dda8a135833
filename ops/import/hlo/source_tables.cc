#include "ops/import/hlo/source_tables.h"

#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace tpusim {
namespace {

// JAX names an instruction by the scopes around it: "jit(f)/module:encoder.0/checkpoint/dot".
void ReadScopes(absl::string_view op_name, Origin& origin) {
  constexpr absl::string_view kModule = "module:";
  origin.is_recomputed = absl::StrContains(op_name, "rematted_computation");
  if (const size_t start = op_name.rfind(kModule); start != absl::string_view::npos) {
    const absl::string_view rest = op_name.substr(start + kModule.size());
    origin.module = std::string(rest.substr(0, rest.find('/')));
  }
}

std::map<absl::string_view, int64_t> Fields(Lexer& lexer) {
  std::map<absl::string_view, int64_t> fields;
  lexer.List("{", "}", [&] {
    const absl::string_view key = lexer.Name();
    lexer.Expect("=");
    fields[key] = lexer.Integer();
  });
  return fields;
}

}  // namespace

void SourceTables::Parse(Lexer& lexer) {
  const auto rows = [&](absl::string_view title, auto read_row) {
    if (!lexer.TakeWord(title)) return;
    while (absl::ascii_isdigit(lexer.Peek())) read_row(lexer.Integer());
  };
  rows("FileNames", [&](int64_t id) { files_[id] = lexer.String(); });
  rows("FunctionNames", [&](int64_t) { lexer.String(); });
  rows("FileLocations", [&](int64_t id) {
    auto fields = Fields(lexer);
    locations_[id] = absl::StrCat(files_[fields["file_name_id"]], ":", fields["line"]);
  });
  rows("StackFrames", [&](int64_t id) { frames_[id] = Fields(lexer)["file_location_id"]; });
}

void SourceTables::ParseMetadata(Lexer& lexer, Origin& origin) {
  std::string source;
  std::string file;
  int64_t line = 0;
  lexer.List("{", "}", [&] {
    const absl::string_view key = lexer.Name();
    lexer.Expect("=");
    if (key == "stack_frame_id") {
      source = locations_[frames_[lexer.Integer()]];
    } else if (key == "op_name") {
      ReadScopes(lexer.String(), origin);
    } else if (key == "source_file") {
      file = lexer.String();
    } else if (key == "source_line") {
      line = lexer.Integer();
    } else {
      lexer.SkipValue();
    }
  });
  origin.source = source.empty() && !file.empty() ? absl::StrCat(file, ":", line) : source;
}

}  // namespace tpusim

#include "sim/formats/json_sax.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace tpusim {
namespace {

using Node = nlohmann::json;

// An iterator over characters that keeps its owner told of where it is.
struct Cursor {
  using iterator_category = std::input_iterator_tag;
  using value_type = char;
  using difference_type = ptrdiff_t;
  using pointer = const char*;
  using reference = char;

  const char* at;
  const char** reached;

  char operator*() const { return *at; }
  Cursor& operator++() {
    *reached = ++at;
    return *this;
  }
  bool operator==(const Cursor& other) const { return at == other.at; }
};

}  // namespace

bool PositionedParser::Run() {
  return Node::sax_parse(Cursor{text_.begin(), &reached_}, Cursor{text_.end(), &reached_}, this,
                         Node::input_format_t::json, /*strict=*/true,
                         /*ignore_comments=*/true);
}

bool PositionedParser::parse_error(size_t /*position*/, const std::string& /*token*/,
                                   const Node::exception& error) {
  constexpr size_t kMaxCauseLength = 200;
  const absl::string_view rest = text_.substr(Before().size());
  if (rest.find_first_of("]}") == 0 && absl::EndsWith(absl::StripAsciiWhitespace(Before()), ",")) {
    return Fail("JSON allows no comma after the last entry");
  }
  if (absl::StartsWith(rest, "NaN") || absl::StartsWith(rest, "Infinity")) {
    return Fail(R"(JSON has no NaN or Infinity; write "nan", "inf" or "-inf", in quotes)");
  }
  absl::string_view cause = error.what();  // "[id] parse error at ...: ... - cause".
  const size_t dash = cause.find(" - ");
  cause.remove_prefix(dash == absl::string_view::npos ? cause.find(' ') + 1 : dash + 3);
  return Fail(absl::StrCat("this is not valid JSON: ", cause.substr(0, kMaxCauseLength)));
}

bool PositionedParser::Fail(absl::string_view cause) {
  const absl::string_view read = Before();
  return Proceed(Invalid("line ", std::ranges::count(read, '\n') + 1, ", column ",
                         read.size() - read.rfind('\n'), ": ", cause));
}

bool PositionedParser::Proceed(absl::Status status) {
  status_ = std::move(status);
  return status_.ok();
}

}  // namespace tpusim

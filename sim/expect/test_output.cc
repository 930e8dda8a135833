#include "sim/expect/test_output.h"

#include <array>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "sim/formats/json_writer.h"

namespace tpusim {
namespace {

using State = TestResult::State;
using Results = std::vector<TestResult>;

constexpr std::array kStates = {State::kPassed, State::kUpdated, State::kSkipped, State::kFailed,
                                State::kBroken};

// XML has no way to write most control characters, so they are spelled out as on the terminal.
std::string Xml(absl::string_view text) {
  return absl::StrReplaceAll(Printable(text),
                             {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}});
}

}  // namespace

std::string JUnitXml(const Results& results) {
  std::string xml = absl::StrFormat(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
      "<testsuite name=\"tpusim\" tests=\"%d\" failures=\"%d\" errors=\"%d\" skipped=\"%d\">\n",
      results.size(), CountOf(State::kFailed, results), CountOf(State::kBroken, results),
      CountOf(State::kSkipped, results));
  for (const TestResult& result : results) {
    absl::StrAppendFormat(&xml, R"(  <testcase classname="tpusim" name="%s" time="%.3f">)",
                          Xml(result.path), result.seconds);
    constexpr std::array<absl::string_view, kStates.size()> kTags = {"", "", "skipped", "failure",
                                                                     "error"};
    if (const absl::string_view tag = kTags[static_cast<int>(result.state)]; !tag.empty()) {
      absl::StrAppend(&xml, "<", tag, " message=\"", Xml(result.messages[0]), "\">");
      for (const std::string& message : result.messages) absl::StrAppend(&xml, Xml(message), "\n");
      absl::StrAppend(&xml, "</", tag, ">");
    }
    xml += "</testcase>\n";
  }
  return xml + "</testsuite>\n</testsuites>\n";
}

std::string TestResultsJson(const Results& results) {
  JsonWriter json;
  json.BeginObject().Key("format").Int(1);
  for (State state : kStates) json.Key(StateName(state)).Int(CountOf(state, results));
  json.Key("scenarios").BeginList();
  for (const TestResult& result : results) {
    json.BeginObject()
        .Key("path")
        .String(result.path)
        .Key("result")
        .String(StateName(result.state));
    json.Key("messages").BeginList();
    for (const std::string& message : result.messages) json.String(message);
    json.EndList().EndObject();
  }
  return json.EndList().EndObject().Take() + "\n";
}

void PrintTestResult(const TestResult& result, Terminal& terminal) {
  constexpr std::array kStyles = {Style::kGood, Style::kWarning, Style::kDim, Style::kBad,
                                  Style::kBad};
  constexpr int64_t kMaxMessages = 10;
  terminal.Line(
      {{absl::StrFormat("%-8s", StateName(result.state)), kStyles[static_cast<int>(result.state)]},
       result.path});
  if (result.state == State::kBroken) return;  // Its message is an error's.
  const int64_t count = std::ssize(result.messages);
  for (int64_t i = 0; i < std::min(count, kMaxMessages); ++i) {
    for (absl::string_view line : absl::StrSplit(result.messages[i], '\n')) {
      terminal.Line({absl::StrCat("        ", line)});
    }
  }
  if (count > kMaxMessages)
    terminal.Line({absl::StrCat("        and ", count - kMaxMessages, " more")});
}

void PrintTestTotals(const Results& results, Terminal& terminal) {
  std::vector<std::string> totals;
  for (State state : kStates) {
    const int64_t count = CountOf(state, results);
    if (count > 0) totals.push_back(absl::StrCat(count, " ", StateName(state)));
  }
  terminal.Line({{absl::StrJoin(totals, ", "), Style::kBold}});
}

}  // namespace tpusim

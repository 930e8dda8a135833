#include "sim/check/check_output.h"

#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "ops/base/text.h"
#include "sim/check/advice.h"
#include "sim/formats/json_writer.h"
#include "sim/io/file.h"
#include "sim/report/padding_report.h"

namespace tpusim {
namespace {

// The line of the user's code that a finding names, if the file is there.
std::string SourceLine(const Finding& finding, const Scenario& scenario) {
  constexpr size_t kMaxLineLength = 200;
  const std::string source = finding.source();
  const size_t colon = source.rfind(':');
  int64_t number = 0;
  if (colon == std::string::npos || !absl::SimpleAtoi(source.substr(colon + 1), &number)) return "";
  const std::string path = PathBeside(scenario.path, source.substr(0, colon));
  std::error_code missing;
  // A program from elsewhere must not get any file that it names into a report.
  if (!path.ends_with(".py") || !std::filesystem::is_regular_file(path, missing)) return "";
  const std::string text = ReadText(path).value_or("");
  for (absl::string_view line : absl::StrSplit(text, '\n')) {
    if (--number == 0)
      return std::string(absl::StripAsciiWhitespace(line).substr(0, kMaxLineLength));
  }
  return "";
}

// "'a', 'b', 'c' and 9 more".
std::string FirstFew(absl::Span<const std::string> names, bool quoted = true) {
  constexpr size_t kMaxNamed = 3;
  const auto add = [&](std::string* out, const std::string& name) {
    *out += quoted ? Quoted(name) : name;
  };
  std::string text = absl::StrJoin(names.subspan(0, kMaxNamed), ", ", add);
  if (names.size() > kMaxNamed) absl::StrAppend(&text, " and ", names.size() - kMaxNamed, " more");
  return text;
}

// The instruction, the step, and the other outputs.
std::vector<std::string> Notes(const Finding& finding, const Scenario& scenario,
                               Interface interface) {
  std::vector<std::string> notes;
  if (finding.place) {
    const bool is_poison =
        finding.change == Change::kFinitePadding || finding.change == Change::kExtremePadding;
    notes.push_back(
        absl::StrCat(is_poison                               ? "padding enters at "
                     : finding.change == Change::kNeighbours ? "another document enters at "
                     : finding.kind() == Test::kNan          ? "first made by "
                                                             : "first differs at ",
                     Quoted(finding.place->name), " (", finding.place->op, ")",
                     finding.place->module.empty() ? "" : " in " + finding.place->module,
                     scenario.steps > 1 ? absl::StrCat(", in step ", finding.step) : ""));
    if (finding.source().empty() && !scenario.hlo_files.empty() &&
        interface == Interface::kScenario) {
      notes.emplace_back("export with debug_info=True to see the source line");
    }
  }
  if (finding.outputs.size() > 1) {
    notes.push_back("it also reaches " + FirstFew(absl::MakeSpan(finding.outputs).subspan(1)));
  }
  if (!finding.other_sources.empty()) {
    notes.push_back("on the way there it enters at " +
                    FirstFew(finding.other_sources, /*quoted=*/false));
  }
  if (std::string excuse = ExcuseFor(finding, scenario, interface); !excuse.empty())
    notes.push_back(std::move(excuse));
  return notes;
}

Style StyleOf(Test kind) { return kind == Test::kFragile ? Style::kWarning : Style::kBad; }

Text VerdictText(const CheckResult& result) {
  const absl::string_view verdict = result.verdict();
  return {std::string(verdict), verdict == "clean"  ? Style::kGood
                                : verdict == "leak" ? Style::kBad
                                                    : Style::kWarning};
}

Text OutcomeOf(Test test, const CheckResult& result) {
  if (const auto found = std::ranges::count(result.findings, test, &Finding::kind); found > 0) {
    return {Plural(found, "finding"), StyleOf(test)};
  }
  if (const auto left_out = result.left_out.find(test); left_out != result.left_out.end()) {
    return {absl::StrCat("left out ", FirstFew(left_out->second.outputs), ": ",
                         left_out->second.reason),
            Style::kWarning};
  }
  if (result.skipped.contains(test)) return {"skipped: " + result.skipped.at(test), Style::kDim};
  return {"passed", Style::kGood};
}

Table TestTable(const CheckResult& result, const Scenario& scenario) {
  Table table{"ll", {"test", "result"}};
  for (Test test : kTests) {
    if (test == Test::kPacking && std::ranges::none_of(scenario.dimensions, &Dimension::packed))
      continue;
    table.rows.push_back({std::string(TestName(test)), OutcomeOf(test, result)});
  }
  return table;
}

void PrintFinding(const Finding& finding, const Scenario& scenario, Interface interface,
                  Terminal& terminal) {
  const std::string source = finding.source();
  terminal.Line({{(source.empty() ? scenario.path : source) + ": ", Style::kBold},
                 {absl::StrCat(TestName(finding.kind()), ": "), StyleOf(finding.kind())},
                 {finding.Summary(), Style::kBold}});
  if (const std::string line = SourceLine(finding, scenario); !line.empty()) {
    terminal.Line({{"    | ", Style::kDim}, line});
  }
  for (const std::string& note : Notes(finding, scenario, interface)) terminal.Line({"  " + note});
  terminal.Line({{"  fix: ", Style::kGood}, CureFor(finding, scenario, interface)});
  terminal.Line();
}

void AddFinding(const Finding& finding, const Scenario& scenario, Interface interface,
                Report& report) {
  const std::string source = finding.source();
  report.AddFinding({absl::StrCat(source, source.empty() ? "" : ": ", finding.Summary()),
                     StyleOf(finding.kind())},
                    absl::StrJoin(Notes(finding, scenario, interface), "; "));
  if (const std::string line = SourceLine(finding, scenario); !line.empty()) report.AddCode(line);
  report.AddParagraph(CureFor(finding, scenario, interface));
}

void WriteNames(const std::vector<std::string>& names, JsonWriter& json) {
  json.BeginList();
  for (const std::string& name : names) json.String(name);
  json.EndList();
}

void WriteFinding(const Finding& finding, const Scenario& scenario, Interface interface,
                  JsonWriter& json) {
  const auto text_or_null = [&](absl::string_view key, absl::string_view text) {
    text.empty() ? json.Key(key).Raw("null") : json.Key(key).String(text);
  };
  const Origin place = finding.place ? *finding.place : Origin();
  json.BeginObject().Key("kind").String(TestName(finding.kind()));
  json.Key("output").String(finding.outputs[0]);
  text_or_null("input", finding.input);
  json.Key("difference").Double(finding.difference.size);
  text_or_null("instruction", place.name);
  text_or_null("opcode", place.op);
  text_or_null("source", place.source);
  text_or_null("module", place.module);
  json.Key("step").Int(finding.step).Key("replica").Int(finding.difference.replica);
  WriteNames(finding.outputs, json.Key("outputs"));
  json.Key("summary")
      .String(finding.Summary())
      .Key("cure")
      .String(CureFor(finding, scenario, interface))
      .EndObject();
}

}  // namespace

std::string CheckJson(const CheckResult& result, const Scenario& scenario) {
  JsonWriter json;
  json.BeginObject().Key("format").Int(1).Key("verdict").String(result.verdict());
  json.Key("skipped").BeginObject();
  for (const auto& [test, reason] : result.skipped) json.Key(TestName(test)).String(reason);
  json.EndObject().Key("left_out").BeginObject();
  for (const auto& [test, left_out] : result.left_out)
    WriteNames(left_out.outputs, json.Key(TestName(test)));
  json.EndObject().Key("findings").BeginList();
  for (const Finding& finding : result.findings)
    WriteFinding(finding, scenario, result.interface, json);
  return json.EndList().EndObject().Take() + "\n";
}

void PrintCheck(const CheckResult& result, const Scenario& scenario, Terminal& terminal) {
  for (const Finding& finding : result.findings)
    PrintFinding(finding, scenario, result.interface, terminal);
  terminal.Print(TestTable(result, scenario));
  terminal.Line();
  terminal.Line({VerdictText(result),
                 {absl::StrCat("  ", Plural(scenario.steps, "step"), " on ",
                               Plural(scenario.replicas, "replica"), ", ", scenario.precision(),
                               " precision"),
                  Style::kDim}});
}

absl::Status AddCheck(const CheckResult& result, const Scenario& scenario,
                      const PodOptions& options, Report& report) {
  report.AddFigures(
      {{"Verdict", VerdictText(result)}, {"Findings", absl::StrCat(result.findings.size())}});
  if (!result.findings.empty()) report.BeginSection("Findings");
  for (const Finding& finding : result.findings)
    AddFinding(finding, scenario, result.interface, report);
  report.BeginSection("Tests");
  report.AddTable(TestTable(result, scenario));
  return AddPlannedPadding(scenario, options, report);
}

}  // namespace tpusim

#include "sim/formats/json_writer.h"

#include <cmath>
#include <nlohmann/json.hpp>

namespace tpusim {

JsonWriter& JsonWriter::Raw(absl::string_view json) {
  if (after_value_) text_ += ", ";
  text_.append(json.data(), json.size());
  after_value_ = true;
  return *this;
}

std::string JsonWriter::Take() { return std::exchange(text_, {}); }

JsonWriter& JsonWriter::Begin(char bracket) {
  Raw({&bracket, 1});
  after_value_ = false;
  return *this;
}

JsonWriter& JsonWriter::End(char bracket) {
  text_ += bracket;
  after_value_ = true;
  return *this;
}

JsonWriter& JsonWriter::EndKey() {
  text_ += ": ";
  after_value_ = false;
  return *this;
}

JsonWriter& JsonWriter::Key(const char* literal) {
  absl::StrAppend(&Raw("\"").text_, literal, "\"");
  return EndKey();
}

JsonWriter& JsonWriter::String(absl::string_view value) {
  return Raw(nlohmann::json(std::string(value))
                 .dump(-1, ' ', /*ensure_ascii=*/true, nlohmann::json::error_handler_t::replace));
}

JsonWriter& JsonWriter::Int(int64_t value) { return Raw(absl::AlphaNum(value).Piece()); }

JsonWriter& JsonWriter::List(IntSpan values) {
  BeginList();
  for (int64_t value : values) Int(value);
  return EndList();
}

JsonWriter& JsonWriter::Element(Number value, DType type) {
  const std::string text = NumberText(value, type);
  if (IsComplex(type) || !std::isfinite(ToDouble(value)))
    return Raw(absl::StrCat("\"", text, "\""));
  return Raw(text == "-0" ? "-0.0" : text);  // As an integer, it would lose its sign.
}

JsonWriter& JsonWriter::Array(const Tensor& tensor, const std::function<void()>& now_and_then) {
  constexpr int64_t kElementsAtOnce = 1 << 16;
  BeginObject().Key("dtype").String(TypeName(tensor.type())).Key("shape").List(tensor.dims());
  Key("data").BeginList();
  for (int64_t i = 0, count = tensor.elements(); i < count; ++i) {
    Element(tensor.at(i), tensor.type());
    if ((i + 1) % kElementsAtOnce == 0 && now_and_then) now_and_then();
  }
  return EndList().EndObject();
}

JsonWriter& JsonWriter::Nested(const Tensor& tensor) {
  if (tensor.rank() == 0) return Element(tensor.at(0), tensor.type());
  const Shape row(tensor.type(), IntSpan(tensor.dims()).subspan(1));
  BeginList();
  for (int64_t i = 0; i < tensor.dims()[0]; ++i) Nested(tensor.Alias(row, i * row.elements()));
  return EndList();
}

}  // namespace tpusim

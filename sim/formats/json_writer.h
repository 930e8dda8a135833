#pragma once

#include <functional>
#include <string>

#include "ops/tensor/tensor.h"

namespace tpusim {

// Writes JSON front to back with no tree in between, and sees to the commas:
//   json.BeginObject().Key("format").Int(1).Key("shape").List(dims).EndObject();
class JsonWriter {
 public:
  JsonWriter& BeginObject() { return Begin('{'); }
  JsonWriter& EndObject() { return End('}'); }
  JsonWriter& BeginList() { return Begin('['); }
  JsonWriter& EndList() { return End(']'); }
  JsonWriter& Key(absl::string_view name) { return String(name).EndKey(); }
  JsonWriter& Key(const char* literal);  // One of tpusim's own, which need no escaping.

  JsonWriter& String(absl::string_view value);
  JsonWriter& Int(int64_t value);
  JsonWriter& Bool(bool value) { return Raw(value ? "true" : "false"); }
  JsonWriter& Double(double value) { return Element(value, DType::kF64); }
  JsonWriter& List(IntSpan values);

  // Reads back exactly in `type`. What JSON lacks is a string: "nan", "inf", "-inf", "1-2j".
  JsonWriter& Element(Number value, DType type);

  // {"dtype", "shape", "data"}. `now_and_then` may take the text, which a large tensor makes long.
  JsonWriter& Array(const Tensor& tensor, const std::function<void()>& now_and_then = nullptr);

  // Lists within lists.
  JsonWriter& Nested(const Tensor& tensor);

  // A value that already is JSON.
  JsonWriter& Raw(absl::string_view json);

  // What has been written since the last Take.
  const std::string& text() const { return text_; }
  std::string Take();

 private:
  JsonWriter& Begin(char bracket);
  JsonWriter& End(char bracket);
  JsonWriter& EndKey();

  std::string text_;
  bool after_value_ = false;
};

}  // namespace tpusim

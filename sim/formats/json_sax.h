#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "ops/base/status.h"

namespace tpusim {

// A handler of the JSON library's events that knows how far the text has been read, and so can give
// the line and column of an error.
class PositionedParser : public nlohmann::json_sax<nlohmann::json> {
 public:
  explicit PositionedParser(absl::string_view text) : text_(text), reached_(text.data()) {}

  bool Run();
  const absl::Status& status() const { return status_; }

  bool binary(binary_t& /*value*/) override { return false; }
  bool parse_error(size_t position, const std::string& token,
                   const nlohmann::json::exception& error) override;

 protected:
  size_t position() const { return reached_ - text_.data(); }

  // Handlers return these, to stop the parser on an error.
  bool Fail(absl::string_view cause);
  bool Proceed(absl::Status status);

  absl::string_view text_;

 private:
  // The text before the last character that was read.
  absl::string_view Before() const { return text_.substr(0, std::max<size_t>(position(), 1) - 1); }

  const char* reached_;
  absl::Status status_;
};

}  // namespace tpusim

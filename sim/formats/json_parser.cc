// Builds the tree behind a Json, within the limits on nesting and memory.
#include <cmath>

#include "ops/base/limit.h"
#include "ops/base/text.h"
#include "ops/ir/module.h"
#include "sim/formats/json.h"
#include "sim/formats/json_sax.h"
#include "sim/io/file.h"

namespace tpusim {

using Node = nlohmann::json;

class Json::TreeBuilder final : public PositionedParser {
 public:
  // `file`, if there is one, holds the text.
  static absl::StatusOr<Json> Build(absl::string_view text, const Bytes* file,
                                    const JsonOptions& options) {
    auto root = std::make_shared<Node>();
    TreeBuilder builder(text, file, options, *root);
    if (!builder.Run()) return builder.status();
    return Json(std::move(root), "");
  }

  bool null() override { return Add(nullptr); }
  bool boolean(bool value) override { return Add(value); }
  bool number_integer(int64_t value) override { return Add(value); }
  bool number_unsigned(uint64_t value) override { return Add(value); }
  bool number_float(double value, const std::string& text) override {
    // An integer just below the range of s64 must not round into it.
    const bool rounded_in = value == -0x1p63 && text.find_first_of(".eE") == std::string::npos;
    return Add(rounded_in ? std::nextafter(value, -HUGE_VAL) : value);
  }
  bool string(std::string& value) override { return Add(value); }
  bool start_object(size_t /*size*/) override { return Open(Node::object()); }
  bool start_array(size_t /*size*/) override { return Open(Node::array()); }
  bool end_object() override { return Close(); }
  bool end_array() override { return Close(); }
  bool key(std::string& name) override {
    const auto [member, added] = open_.back()->get_ref<Node::object_t&>().try_emplace(name);
    if (!added) return Fail("the key " + Quoted(name) + " is repeated");
    next_ = &member->second;
    if (open_.size() == 1) streamed_ = name == options_.streamed_list ? next_ : nullptr;
    return Charge(2);
  }

 private:
  TreeBuilder(absl::string_view text, const Bytes* file, const JsonOptions& options, Node& root)
      : PositionedParser(text), file_(file), options_(options), next_(&root) {}

  bool Add(Node value) {
    if (!open_.empty() && open_.back()->is_array()) next_ = &open_.back()->emplace_back();
    *next_ = std::move(value);
    return Charge(next_->is_number() ? 1 : 2);
  }
  bool Open(Node container) {
    if (open_.size() == kMaxNesting) {
      return Fail(absl::StrCat("the nesting is deeper than the limit of ", kMaxNesting));
    }
    if (InStreamedList()) units_before_item_ = units_;
    if (!Add(std::move(container))) return false;
    open_.push_back(next_);
    return true;
  }
  bool Close() {
    open_.pop_back();
    return !InStreamedList() || HandOverItem();
  }

  // Counts memory in units of what one number costs: its node, its list's spare capacity, and the
  // copy that the library makes to free a tree. A key, a string or a container is two units.
  bool Charge(int64_t units) {
    constexpr int64_t kUnitBytes = 4 * sizeof(Node);
    units_ += units;
    return units_ * kUnitBytes <= options_.max_memory ||
           Proceed(OverLimit("its first ", ByteText(static_cast<double>(position())),
                             " of JSON take more memory than the limit of ",
                             ByteText(static_cast<double>(options_.max_memory)),
                             " (--max-memory); large tensors belong in .npy files"));
  }

  bool InStreamedList() const {
    return open_.size() == 2 && open_[1] == streamed_ && streamed_->is_array();
  }

  bool HandOverItem() {
    constexpr int64_t kEvictedAtOnce = 1 << 20;
    const auto item = std::make_shared<Node>(std::move(streamed_->back()));
    streamed_->clear();
    units_ = units_before_item_;
    if (const auto end = static_cast<int64_t>(position()); end - evicted_ > kEvictedAtOnce) {
      file_->Evict(std::exchange(evicted_, end), end);
    }
    return !options_.visit ||
           Proceed(
               options_.visit({item, absl::StrCat(*options_.streamed_list, "[", items_++, "]")}));
  }

  const Bytes* file_;
  const JsonOptions& options_;
  std::vector<Node*> open_;
  Node* next_;
  int64_t units_ = 0;

  Node* streamed_ = nullptr;
  int64_t items_ = 0;
  int64_t units_before_item_ = 0;
  int64_t evicted_ = 0;
};

absl::StatusOr<Json> Json::Parse(absl::string_view text) {
  return TreeBuilder::Build(text, nullptr, {});
}

absl::StatusOr<Json> Json::Parse(const Bytes& text, const JsonOptions& options) {
  return TreeBuilder::Build(text.view(), &text, options);
}

absl::StatusOr<Json> Json::Load(const std::string& path, const JsonOptions& options) {
  ASSIGN_OR_RETURN(const Bytes text, ReadTextBytes(path));
  return At(path, Parse(text, options));
}

}  // namespace tpusim

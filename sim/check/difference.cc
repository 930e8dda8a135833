#include "sim/check/difference.h"

#include <cmath>
#include <cstring>

#include "absl/functional/function_ref.h"

namespace tpusim {
namespace {

void Note(double a, double b, Tolerance tolerance, int64_t element, Difference& worst) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return;
  const double gap = std::isfinite(a - b) ? std::abs(a - b) : HUGE_VAL;
  if (gap > worst.size &&
      (gap == HUGE_VAL || gap > tolerance.atol + tolerance.rtol * std::abs(a))) {
    worst.element = element;
    worst.size = gap;
  }
}

void CompareSpans(const Tensor& before, int64_t first, const Tensor& after, int64_t other,
                  int64_t count, Tolerance tolerance, Difference& worst) {
  if (std::memcmp(before.element(first), after.element(other), count * before.width()) == 0) return;
  VisitType(before.type(), [&]<class T>(T) {
    for (int64_t i = 0; i < count; ++i) {
      const T x = before.data<T>()[first + i];
      const T y = after.data<T>()[other + i];
      const auto [a, b] = std::pair(Widen(x), Widen(y));
      if constexpr (ComplexElement<T>) {
        // A small part carries the rounding of the large one.
        const Tolerance shared{
            0, tolerance.atol + (IsFiniteNumber(a) ? tolerance.rtol * std::abs(a) : 0)};
        Note(a.real(), b.real(), shared, first + i, worst);
        Note(a.imag(), b.imag(), shared, first + i, worst);
      } else if constexpr (std::is_integral_v<T>) {
        if (x != y) Note(0, std::max(std::abs(a - b), 1.0), {0, 0}, first + i, worst);
      } else {
        Note(a, b, NarrowInt<T> ? Tolerance{0, 0} : tolerance, first + i, worst);
      }
    }
  });
}

std::vector<Runs> Whole(const Tensor& tensor) {
  std::vector<Runs> axes;
  for (int64_t size : tensor.dims()) axes.push_back({{0, size}});
  return axes;
}

// The indices of a subarray along its first axes, and the block of elements behind each.
class Walk {
 public:
  Walk(Subarray a, Subarray b, bool from_the_end) : a_(a.tensor.dims()), b_(b.tensor.dims()) {
    size_t rank = a_.size();
    const auto is_whole = [&](size_t d) {
      return a_[d] == b_[d] && TotalLength(a.axes[d]) == a_[d] && TotalLength(b.axes[d]) == b_[d];
    };
    while (rank > 0 && is_whole(rank - 1)) block_ *= a_[--rank];
    for (size_t d = 0; d < rank; ++d) {
      const int64_t count = std::min(TotalLength(a.axes[d]), TotalLength(b.axes[d]));
      indices_.emplace_back(Indices(a.axes[d], count, from_the_end),
                            Indices(b.axes[d], count, from_the_end));
    }
  }

  void ForEachBlock(absl::FunctionRef<void(int64_t in_a, int64_t in_b, int64_t count)> visit,
                    size_t d = 0, int64_t in_a = 0, int64_t in_b = 0) const {
    if (block_ == 0) return;
    if (d == indices_.size()) return visit(in_a * block_, in_b * block_, block_);
    const auto& [of_a, of_b] = indices_[d];
    for (size_t i = 0; i < of_a.size(); ++i) {
      ForEachBlock(visit, d + 1, in_a * a_[d] + of_a[i], in_b * b_[d] + of_b[i]);
    }
  }

 private:
  static Ints Indices(const Runs& runs, int64_t count, bool from_the_end) {
    Ints all;
    for (const Run& run : runs)
      std::ranges::copy(Sequence(run.length, run.start), std::back_inserter(all));
    const IntSpan some = from_the_end ? IntSpan(all).last(count) : IntSpan(all).first(count);
    return {some.begin(), some.end()};
  }

  IntSpan a_, b_;
  std::vector<std::pair<Ints, Ints>> indices_;
  int64_t block_ = 1;
};

// With NaN last.
Tensor Sorted(absl::Span<const Tensor> tensors) {
  std::vector<double> numbers;
  for (const Tensor& whole : tensors) {
    const Tensor tensor = IsComplex(whole.type()) ? whole.Parts() : whole;
    for (int64_t i = 0, count = tensor.elements(); i < count; ++i)
      numbers.push_back(ToDouble(tensor.at(i)));
  }
  std::ranges::sort(numbers,
                    [](double a, double b) { return a < b || (std::isnan(b) && !std::isnan(a)); });
  Tensor sorted(Shape(DType::kF64, {std::ssize(numbers)}));
  std::ranges::copy(numbers, sorted.data<double>());
  return sorted;
}

}  // namespace

std::vector<int> OutputsOf(absl::Span<const Difference> differences) {
  std::vector<int> outputs;
  for (const Difference& difference : differences) outputs.push_back(difference.output);
  return outputs;
}

void Subtract(std::vector<Difference>& differences, absl::Span<const Difference> anyway) {
  std::erase_if(differences, [&](const Difference& one) {
    return std::ranges::count(anyway, one.output, &Difference::output) > 0;
  });
}

Difference Compare(Subarray before, Subarray after, Tolerance tolerance) {
  if (before.tensor.type() != after.tensor.type() || before.axes.size() != after.axes.size()) {
    return {.size = HUGE_VAL};
  }
  const auto compare = [&](bool from_the_end) {
    Difference worst;
    Walk(before, after, from_the_end)
        .ForEachBlock([&](int64_t first, int64_t other, int64_t count) {
          CompareSpans(before.tensor, first, after.tensor, other, count, tolerance, worst);
        });
    return worst;
  };
  const Difference worst = compare(/*from_the_end=*/false);
  if (worst.size == 0 || std::ranges::equal(before.axes, after.axes, {}, TotalLength, TotalLength))
    return worst;
  return std::ranges::min(worst, compare(/*from_the_end=*/true), {}, &Difference::size);
}

Difference Compare(const Tensor& before, const Tensor& after, Tolerance tolerance) {
  if (before.shape() != after.shape()) return {.size = HUGE_VAL};
  return Compare({before, Whole(before)}, {after, Whole(after)}, tolerance);
}

Difference CompareUnordered(absl::Span<const Tensor> before, absl::Span<const Tensor> after,
                            Tolerance tolerance) {
  return Compare(Sorted(before), Sorted(after),
                 IsInexact(before[0].type()) ? tolerance : Tolerance{0, 0});
}

std::optional<Difference> FindNonFinite(Subarray subarray) {
  const Tensor& tensor = subarray.tensor;
  std::optional<Difference> found;
  if (!IsInexact(tensor.type())) return found;
  Walk(subarray, subarray, /*from_the_end=*/false)
      .ForEachBlock([&](int64_t first, int64_t /*other*/, int64_t count) {
        VisitType(tensor.type(), [&]<class T>(T) {
          for (int64_t i = first; i < first + count && !found; ++i) {
            const std::complex<double> number = Widen(tensor.data<T>()[i]);
            if (!IsFiniteNumber(number))
              found = {.element = i, .size = number.real() + number.imag()};
          }
        });
      });
  return found;
}

std::optional<Difference> FindNonFinite(const Tensor& tensor) {
  return FindNonFinite({tensor, Whole(tensor)});
}

}  // namespace tpusim

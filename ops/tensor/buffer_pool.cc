#include "ops/tensor/buffer_pool.h"

#include <sys/mman.h>

#include <array>
#include <bit>
#include <cstdlib>
#include <mutex>
#include <new>
#include <vector>

#include "ops/base/ints.h"

namespace tpusim {
namespace {

constexpr int64_t kSmallBytes = 512;  // Up to here malloc's own thread cache is the faster pool.
constexpr int64_t kCacheLine = 64;
constexpr int64_t kHugePage = 2 << 20;

std::byte* AllocateAligned(int64_t bytes) {
  void* memory = nullptr;
  if (posix_memalign(&memory, bytes >= kHugePage ? kHugePage : kCacheLine, bytes) != 0) {
    throw std::bad_alloc();
  }
#ifdef MADV_HUGEPAGE
  if (bytes >= kHugePage) madvise(memory, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
  return static_cast<std::byte*>(memory);
}

// Sizes are rounded up to one of four classes in each power of two.
int SizeClass(int64_t bytes) {
  const int shift = static_cast<int>(std::bit_width(static_cast<uint64_t>(bytes - 1))) - 3;
  return 4 * shift + static_cast<int>((bytes - 1) >> shift & 3);
}

int64_t ClassBytes(int size_class) { return int64_t{5 + size_class % 4} << (size_class / 4); }

}  // namespace

Buffer AllocateBuffer(int64_t bytes) {
  if (bytes > kSmallBytes) return {AllocateAligned(bytes), std::free};
  auto words = std::make_shared_for_overwrite<uint64_t[]>(bytes / 8 + 1);
  auto* memory = reinterpret_cast<std::byte*>(words.get());
  return {std::move(words), memory};
}

class BufferPool::Shelves {
 public:
  ~Shelves() { FreeIdleDownTo(0); }

  struct Loan {
    std::byte* memory;
    int size_class, wanted_class;
  };

  // Sizes that are no longer asked for must not pile up. So past a limit a larger buffer serves,
  // and only if there is none are smaller ones freed. A step that repeats soon frees nothing.
  Loan Take(int wanted_class) {
    const std::lock_guard lock(mutex_);
    const int64_t limit = peak_wanted_bytes_ + kAlwaysKeptBytes;
    Loan loan{nullptr, wanted_class, wanted_class};
    if (idle_bytes_ > limit) {
      auto* shelf = std::find_if_not(idle_.begin() + wanted_class, idle_.end(),
                                     [](const auto& buffers) { return buffers.empty(); });
      if (shelf != idle_.end()) loan.size_class = static_cast<int>(shelf - idle_.begin());
    }
    if (std::vector<std::byte*>& shelf = idle_[loan.size_class]; shelf.empty()) {
      FreeIdleDownTo(limit);
      loan.memory = AllocateAligned(ClassBytes(wanted_class));
    } else {
      loan.memory = shelf.back();
      shelf.pop_back();
      idle_bytes_ -= ClassBytes(loan.size_class);
    }
    wanted_bytes_ += ClassBytes(wanted_class);
    peak_wanted_bytes_ = std::max(peak_wanted_bytes_, wanted_bytes_);
    return loan;
  }

  void Return(const Loan& loan) {
    const std::lock_guard lock(mutex_);
    idle_[loan.size_class].push_back(loan.memory);
    idle_bytes_ += ClassBytes(loan.size_class);
    wanted_bytes_ -= ClassBytes(loan.wanted_class);
  }

 private:
  static constexpr int64_t kAlwaysKeptBytes = 16 << 20;

  void FreeIdleDownTo(int64_t bytes) {
    for (int size_class = 0; idle_bytes_ > bytes; ++size_class) {
      for (std::byte* memory : idle_[size_class]) {
        std::free(memory);
        idle_bytes_ -= ClassBytes(size_class);
      }
      idle_[size_class].clear();
    }
  }

  std::mutex mutex_;
  std::array<std::vector<std::byte*>, 256> idle_;
  int64_t idle_bytes_ = 0;
  int64_t wanted_bytes_ = 0;  // By those who hold a buffer now.
  int64_t peak_wanted_bytes_ = 0;
};

BufferPool::BufferPool() : shelves_(std::make_shared<Shelves>()) {}

Buffer BufferPool::Allocate(int64_t bytes) {
  if (bytes <= kSmallBytes) return AllocateBuffer(bytes);
  const Shelves::Loan loan = shelves_->Take(SizeClass(bytes));
  return {loan.memory, [shelves = shelves_, loan](std::byte*) { shelves->Return(loan); }};
}

}  // namespace tpusim

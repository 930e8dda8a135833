#include "runtime/mpi/launcher.h"

#include <algorithm>
#include <cstdlib>

#ifdef TPUSIM_MPI
#include <mpi.h>
#endif

namespace tpusim {
namespace {

bool HasLauncher() {
  return std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr || std::getenv("PMI_SIZE") != nullptr ||
         std::getenv("PMIX_RANK") != nullptr;
}

#ifdef TPUSIM_MPI

// MPI's own error handler ends the job when a call fails or a process dies.
class MpiTransport : public Transport {
 public:
  MpiTransport() {
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &process_);
    MPI_Comm_size(MPI_COMM_WORLD, &count_);
  }

  int process() const override { return process_; }
  int process_count() const override { return count_; }

  absl::StatusOr<std::vector<std::string>> Exchange(std::vector<std::string> messages) override {
    std::vector<int64_t> sizes;
    for (const std::string& message : messages) sizes.push_back(std::ssize(message));
    sizes = Announce(sizes);
    const auto gone = std::ranges::find(sizes, kLeaving);
    REQUIRE(gone == sizes.end(), "process ", gone - sizes.begin(), " has stopped");
    std::vector<std::string> received(count_);
    std::vector<MPI_Request> requests;
    for (int peer = 0; peer < count_; ++peer) {
      received[peer].resize(sizes[peer]);
      Post(MPI_Irecv, received[peer], peer, requests);
      Post(MPI_Isend, messages[peer], peer, requests);
    }
    MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
    return received;
  }

  // Keeps answering the others, so that none waits for this process for ever.
  std::vector<std::string> Leave(const std::string& last_words) override {
    const std::vector<int64_t> leaving(count_, kLeaving);
    while (Announce(leaving) != leaving) {
    }
    std::vector<std::string> words = *Exchange(std::vector(count_, last_words));
    MPI_Finalize();
    return words;
  }

 private:
  static constexpr int64_t kLeaving = -1;

  std::vector<int64_t> Announce(const std::vector<int64_t>& sizes) const {
    std::vector<int64_t> heard(count_);
    MPI_Alltoall(sizes.data(), 1, MPI_INT64_T, heard.data(), 1, MPI_INT64_T, MPI_COMM_WORLD);
    return heard;
  }

  // MPI counts in int.
  template <class Call>
  static void Post(Call call, std::string& bytes, int peer, std::vector<MPI_Request>& requests) {
    constexpr size_t kMaxPieceLength = 1 << 30;
    for (size_t at = 0; at < bytes.size(); at += kMaxPieceLength) {
      call(&bytes[at], static_cast<int>(std::min(kMaxPieceLength, bytes.size() - at)), MPI_BYTE,
           peer, 0, MPI_COMM_WORLD, &requests.emplace_back());
    }
  }

  int process_ = 0;
  int count_ = 1;
};

#endif

}  // namespace

absl::StatusOr<std::unique_ptr<Transport>> JoinLaunchedJob() {
  if (!HasLauncher()) return nullptr;
#ifdef TPUSIM_MPI
  return std::make_unique<MpiTransport>();
#else
  return Invalid(
      "this tpusim was built without MPI; configure it with -DTPUSIM_MPI=ON, or run it without a "
      "launcher");
#endif
}

}  // namespace tpusim

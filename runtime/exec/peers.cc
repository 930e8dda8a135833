#include "runtime/exec/peers.h"

#include <cstring>
#include <map>

namespace tpusim {
namespace {

// All processes run the same binary, so numbers travel as they lie in memory.
void Put(std::string& message, int64_t number) {
  message.append(reinterpret_cast<const char*>(&number), sizeof number);
}

void Put(std::string& message, absl::string_view bytes) {
  Put(message, std::ssize(bytes));
  message.append(bytes.data(), bytes.size());
}

void Put(std::string& message, const Tensor& tensor) {
  Put(message, static_cast<int64_t>(tensor.type()));
  Put(message, tensor.rank());
  for (int64_t size : tensor.dims()) Put(message, size);
  Put(message, tensor.bytes());
}

class Reader {
 public:
  explicit Reader(absl::string_view message) : rest_(message) {}

  bool done() const { return rest_.empty(); }

  int64_t Int() {
    int64_t number = 0;
    std::memcpy(&number, Take(sizeof number).data(), sizeof number);
    return number;
  }

  absl::string_view Bytes() { return Take(Int()); }

  Tensor ReadTensor(Worker& worker) {
    Shape shape(static_cast<DType>(Int()), {});
    shape.dims.resize(Int());
    for (int64_t& size : shape.dims) size = Int();
    Tensor tensor = worker.Allocate(shape);
    std::ranges::copy(Bytes(), tensor.data<char>());
    return tensor;
  }

 private:
  absl::string_view Take(size_t count) {
    const absl::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  absl::string_view rest_;
};

}  // namespace

Peers::Peers(Transport* transport, int64_t replicas)
    : transport_(transport),
      replicas_(replicas),
      process_(transport != nullptr ? transport->process() : 0),
      count_(transport != nullptr ? transport->process_count() : 1) {}

absl::Status Peers::SharePositions(const absl::Status& own, const Plan& plan,
                                   std::vector<Core>& cores) {
  if (count_ == 1) return own;
  std::string message;
  const std::string program = absl::StrCat(replicas_, " ", plan.thunks.size(), " ", plan.core_slots,
                                           " ", plan.memory.running_bytes);
  Put(message, program);
  Put(message, static_cast<int64_t>(own.code()));
  Put(message, own.message());
  // As runs: nearly always there is one.
  for (int64_t core = first_core(); core < end_core(); ++core) {
    if (core + 1 < end_core() && cores[core + 1].next_thunk == cores[core].next_thunk) continue;
    Put(message, core + 1);
    Put(message, cores[core].next_thunk);
  }
  absl::Status first_error;
  int64_t core = 0;
  ASSIGN_OR_RETURN(const std::vector<std::string> messages,
                   transport_->Exchange(std::vector(count_, message)));
  for (const std::string& received : messages) {
    Reader reader(received);
    REQUIRE(reader.Bytes() == program,
            "the processes do not run the same program; they need the same files and the same kind "
            "of processor");
    const auto code = static_cast<absl::StatusCode>(reader.Int());
    first_error.Update(absl::Status(code, reader.Bytes()));
    while (!reader.done()) {
      const int64_t end = reader.Int();
      for (const auto thunk = static_cast<int>(reader.Int()); core < end; ++core)
        cores[core].next_thunk = thunk;
    }
  }
  return first_error;
}

std::vector<bool> Peers::Recipients(const Collective& collective,
                                    const Rendezvous::Part& part) const {
  const Ints& cores = collective.grouping->groups[part.group];
  std::vector<bool> recipients(count_);
  if (collective.instruction->opcode == Opcode::kCollectivePermute) {
    recipients[ProcessOf(cores[(part.index + 1) % std::ssize(cores)])] =
        true;  // The next in its chain.
  } else if (std::ssize(cores) == replicas_) {
    recipients.flip();  // The result is shared, so even a process without cores needs it.
  } else {
    for (int64_t core : cores) recipients[ProcessOf(core)] = true;
  }
  recipients[process_] = false;
  return recipients;
}

absl::Status Peers::ShareParts(absl::Span<const FullGroup> full, PodContext& pod, Worker& worker) {
  if (count_ == 1) return absl::OkStatus();
  std::map<int, std::vector<bool>> groups_by_collective;
  for (const auto [collective, group] : full) {
    groups_by_collective[collective].resize(
        pod.plan.collectives[collective].grouping->groups.size());
    groups_by_collective[collective][group] = true;
  }
  std::vector<std::string> messages(count_);
  for (const auto& [collective, groups] : groups_by_collective) {
    for (const Rendezvous::Part& part : pod.rendezvous[collective].PartsOf(groups)) {
      const std::vector<bool> recipients = Recipients(pod.plan.collectives[collective], part);
      for (int process = 0; process < count_; ++process) {
        if (!recipients[process]) continue;
        std::string& message = messages[process];
        for (int64_t number :
             {int64_t{collective}, part.group, part.level, part.index, std::ssize(part.tensors)})
          Put(message, number);
        Put(message, part.mismatch);
        for (const Tensor& tensor : part.tensors) Put(message, tensor);
      }
    }
  }
  ASSIGN_OR_RETURN(messages, transport_->Exchange(std::move(messages)));
  for (const std::string& received : messages) {
    for (Reader reader(received); !reader.done();) {
      Rendezvous& rendezvous = pod.rendezvous[reader.Int()];
      Rendezvous::Part part{reader.Int(), reader.Int(), reader.Int(), Tensors(reader.Int()),
                            std::string(reader.Bytes())};
      for (Tensor& tensor : part.tensors) tensor = reader.ReadTensor(worker);
      rendezvous.Add(std::move(part), worker);
    }
  }
  return absl::OkStatus();
}

absl::Status Peers::ShareResults(std::vector<PerReplica>& results, Worker& worker) {
  if (count_ == 1) return absl::OkStatus();
  std::string message;
  for (int64_t core = first_core(); core < end_core(); ++core) {
    for (const PerReplica& result : results) {
      if (!result.shared()) Put(message, result.on(core));
    }
  }
  std::vector<std::string> messages(count_, message);
  messages[process_].clear();
  ASSIGN_OR_RETURN(messages, transport_->Exchange(std::move(messages)));
  for (int process = 0; process < count_; ++process) {
    Reader reader(messages[process]);
    for (int64_t core = FirstCoreOf(process); !reader.done(); ++core) {
      for (PerReplica& result : results) {
        if (!result.shared()) result.tensors[core] = reader.ReadTensor(worker);
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace tpusim

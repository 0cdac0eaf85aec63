#include "device/workers.h"

#include <fmt/ranges.h>
#include <ggml-rpc.h>
#include <pthread.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <future>
#include <mutex>
#include <regex>
#include <thread>

#include "base/error.h"
#include "device/denormals.h"

namespace giveway::device {
namespace {

/// A worker that has a server leaves the next one's greeting unanswered.
constexpr std::chrono::seconds kGreetingTime{10};

std::mutex loss_mutex;
std::vector<std::string> workers;
std::function<void(const std::string&)> last_words;

// ggml does not say which worker it lost. But it has a thread for each, which on Linux takes its maker's name.
std::string thread_name(std::size_t worker) { return fmt::format("worker {}", worker); }

std::string lost_worker() {
  std::array<char, 32> name{};
  pthread_getname_np(pthread_self(), name.data(), name.size());
  for (std::size_t i = 0; i < workers.size(); ++i) {
    if (thread_name(i) == name.data()) return workers[i];
  }
  return fmt::format("{}", fmt::join(workers, " or "));
}

void on_abort(const char* reason) {
  if (std::string_view(reason).find("Remote RPC server") == std::string_view::npos)
    return spdlog::critical("ggml: {}", reason);
  const std::scoped_lock lock(loss_mutex);
  const std::string message = fmt::format(
      "The worker {} is gone. Start it again, and then the server. A job goes on from its checkpoint.", lost_worker());
  spdlog::error(message);
  if (last_words) last_words(message);
  std::_Exit(1);
}

/// The connection closes with its last back end, so one is kept for good.
ggml_backend_reg_t greet(const std::string& address, [[maybe_unused]] std::size_t index, void* add_server) {
#ifdef __linux__
  pthread_setname_np(pthread_self(), thread_name(index).c_str());
#endif
  ggml_backend_reg_t worker = reinterpret_cast<decltype(&ggml_backend_rpc_add_server)>(add_server)(address.c_str());
  static auto* const kept = new std::vector<ggml_backend_t>;
  return worker && kept->emplace_back(ggml_backend_dev_init(ggml_backend_reg_dev_get(worker, 0), nullptr)) ? worker
                                                                                                           : nullptr;
}

ggml_backend_reg_t connect(const std::string& address) {
  if (!std::regex_match(address, std::regex("[^:/ ]+:[0-9]{1,5}")))
    refuse("--rpc takes HOST:PORT, with a name or an IPv4 address, not '{}'.", address);
  if (std::ranges::count(workers, address) > 0) refuse("--rpc names {} twice.", address);
  workers.push_back(address);
  std::packaged_task greeting(greet);
  std::future<ggml_backend_reg_t> answer = greeting.get_future();
  std::thread(std::move(greeting), address, workers.size() - 1, address_of("RPC", "ggml_backend_rpc_add_server"))
      .detach();
  if (answer.wait_for(kGreetingTime) != std::future_status::ready)
    refuse("The worker {} does not answer. It may be out of reach, or busy with another server.", address);
  ggml_backend_reg_t worker = answer.get();
  if (!worker) refuse("Cannot reach the worker {}. Start `giveway worker` there, of this same version.", address);
  return worker;
}

}  // namespace

Devices connect_workers(const std::vector<std::string>& addresses) {
  Devices devices;
  for (const std::string& address : addresses) {
    ggml_set_abort_callback(on_abort);
    ggml_backend_reg_t worker = connect(address);
    const std::size_t count = ggml_backend_reg_dev_count(worker);
    for (std::size_t i = 0; i < count; ++i) {
      const std::string name = count == 1 ? address : fmt::format("{}/{}", address, i);
      devices.push_back(&register_device(ggml_backend_reg_dev_get(worker, i), name, true));
    }
  }
  return devices;
}

void serve_devices(const Devices& devices, const std::string& host, int port, int threads) {
  [[maybe_unused]] const FlushDenormals flush;
  std::vector<ggml_backend_dev_t> handles;
  for (const Device* device : devices) handles.push_back(device->handle);
  const std::string address = fmt::format("{}:{}", host == "localhost" ? "127.0.0.1" : host, port);
  reinterpret_cast<decltype(&ggml_backend_rpc_start_server)>(address_of("RPC", "ggml_backend_rpc_start_server"))(
      address.c_str(), nullptr, threads, handles.size(), handles.data());
  refuse("Cannot listen on {}. The port may be in use, and --host must be an IPv4 address of this machine.", address);
}

WorkerLoss::WorkerLoss(std::function<void(const std::string&)> farewell) {
  const std::scoped_lock lock(loss_mutex);
  last_words = std::move(farewell);
}

WorkerLoss::~WorkerLoss() {
  const std::scoped_lock lock(loss_mutex);
  last_words = nullptr;
}

}  // namespace giveway::device

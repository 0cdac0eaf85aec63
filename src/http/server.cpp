#include "http/server.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/resource.h>
#include <unistd.h>

#include <boost/asio/signal_set.hpp>
#include <csignal>
#include <future>

#include "base/error.h"
#include "http/connection.h"

namespace giveway::http {
namespace {

/// Handlers mostly wait, for the disk or a dry run, and a turn needs a worker only until it is submitted.
constexpr int kWorkers = 16;
constexpr int kHeavyWorkers = 2;
constexpr Seconds kTimeForErrors{1};
constexpr rlim_t kDescriptors = 8192;

/// A shell's usual limit is below the number of connections. The table is also grown now, since Linux stalls the thread
/// that grows it for milliseconds once the process has other threads.
void allow_more_descriptors() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = std::max(limit.rlim_cur, std::min(limit.rlim_max, kDescriptors));
  setrlimit(RLIMIT_NOFILE, &limit);
  const int last = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, static_cast<int>(std::min(limit.rlim_cur, kDescriptors)) - 1);
  if (last >= 0) close(last);
}

}  // namespace

struct Server::State {
  asio::io_context network{1};
  tcp::acceptor acceptor{network};
  asio::steady_timer retry{network};
  asio::thread_pool workers{kWorkers};
  asio::thread_pool heavy_workers{kHeavyWorkers};
  std::optional<SharedState> shared_state;

  void accept(const SharedState& shared) {
    acceptor.async_accept([this, &shared](boost::system::error_code error, tcp::socket socket) {
      if (!acceptor.is_open()) return;
      if (!error) {
        accept(shared);
        return serve_connection(std::move(socket), shared);
      }
      // Out of descriptors, most likely, until a connection ends.
      retry.expires_after(std::chrono::milliseconds(50));
      retry.async_wait([this, &shared](boost::system::error_code) { accept(shared); });
    });
  }

  /// A task that throws, as when memory runs out, takes only its own connection with it.
  void run_until(const std::function<bool()>& done) {
    while (!done()) {
      try {
        network.run_one_for(std::chrono::milliseconds(100));
      } catch (const std::exception& error) {
        spdlog::error("A connection failed: {}", error.what());
      }
    }
  }
};

Server::Server(const std::string& host, int port) : state_(std::make_unique<State>()) {
  allow_more_descriptors();
  try {
    const auto found = tcp::resolver(state_->network).resolve(host, std::to_string(port), tcp::resolver::passive);
    state_->acceptor = tcp::acceptor(state_->network, found.begin()->endpoint());
  } catch (const boost::system::system_error& error) {
    refuse("Cannot listen on {}:{}: {}. Give another --host or --port.", host, port, error.code().message());
  }
}

Server::~Server() = default;

int Server::port() const { return state_->acceptor.local_endpoint().port(); }

bool Server::on_loopback() const { return state_->acceptor.local_endpoint().address().is_loopback(); }

void Server::run(Service& service, const Settings& settings) {
  State& state = *state_;
  const auto guard = asio::make_work_guard(state.network);
  SharedState& shared = state.shared_state.emplace(
      SharedState{service, state.network, state.workers, state.heavy_workers, settings.scratch,
                  std::chrono::duration_cast<std::chrono::milliseconds>(settings.timeout)});
  {
    asio::signal_set signals(state.network, SIGINT, SIGTERM);
    signals.async_wait([&shared](boost::system::error_code, int) { shared.stopping = true; });
    settings.ready();
    state.accept(shared);
    state.run_until([&] { return shared.stopping; });
  }
  state.acceptor.close();
  std::future<void> stopped = std::async(settings.stopping);  // If no thread can be had, it runs after the drain.
  const auto drain = [&](Seconds time) {
    state.run_until([&, end = now() + time] { return shared.requests.taken() == 0 || now() > end; });
    return shared.requests.taken() == 0;
  };
  if (!drain(settings.drain)) {
    settings.giving_up();
    drain(kTimeForErrors);
  }
  stopped.get();
  for (asio::thread_pool* pool : {&state.workers, &state.heavy_workers}) {
    pool->stop();
    pool->join();
  }
}

}  // namespace giveway::http

#include "http/server.h"

#include <boost/asio/signal_set.hpp>
#include <csignal>

#include "base/error.h"
#include "http/connection.h"

namespace giveway::http {
namespace {

/// Handlers mostly wait, for the disk or a dry run, and a turn needs a worker only until it is submitted.
constexpr int kWorkers = 16;

}  // namespace

struct Server::State {
  asio::io_context network{1};
  tcp::acceptor acceptor{network};
  asio::steady_timer retry{network};
  asio::thread_pool workers{kWorkers};
  std::optional<Surroundings> surroundings;

  void accept(const Surroundings& shared) {
    acceptor.async_accept([this, &shared](boost::system::error_code error, tcp::socket socket) {
      if (!error) {
        serve_connection(std::move(socket), shared);
        return accept(shared);
      }
      // Out of descriptors, most likely, until a connection ends.
      retry.expires_after(std::chrono::milliseconds(50));
      retry.async_wait([this, &shared](boost::system::error_code) { accept(shared); });
    });
  }
};

Server::Server(const std::string& host, int port) : state_(std::make_unique<State>()) {
  try {
    const auto found = tcp::resolver(state_->network).resolve(host, std::to_string(port), tcp::resolver::passive);
    state_->acceptor = tcp::acceptor(state_->network, found.begin()->endpoint());
  } catch (const boost::system::system_error& error) {
    refuse("Cannot listen on {}:{}: {}. Give another --host or --port.", host, port, error.code().message());
  }
}

Server::~Server() = default;

int Server::port() const { return state_->acceptor.local_endpoint().port(); }

void Server::run(Service& service, const Path& scratch, const std::function<void()>& stopping) {
  {
    asio::signal_set signals(state_->network, SIGINT, SIGTERM);
    signals.async_wait([this](boost::system::error_code, int) { state_->network.stop(); });
    state_->accept(state_->surroundings.emplace(Surroundings{service, state_->network, state_->workers, scratch}));
    state_->network.run();
  }  // A second signal ends the process at once.
  state_->acceptor.close();
  stopping();
  state_->workers.stop();
  state_->workers.join();
}

}  // namespace giveway::http

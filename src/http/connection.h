#pragma once

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>

#include "http/allowance.h"
#include "http/message.h"

namespace giveway::http {

namespace asio = boost::asio;
using asio::ip::tcp;

/// What all connections share.
struct SharedState {
  Service& service;
  asio::io_context& network;
  asio::thread_pool& workers;
  asio::thread_pool& heavy_workers;  ///< For large bodies, so that those delay only each other.
  Path scratch;
  std::chrono::milliseconds timeout;
  Allowance connections{1024};
  Allowance body_bytes{512 << 20};  ///< In memory. Uploads are on disk.
  Allowance reply_bytes{64 << 20};  ///< In memory, and not yet read by clients. The rest waits on disk.
  Allowance requests{INT64_MAX};    ///< That are being answered.
  bool stopping = false;
};

/// Reads requests from the socket and writes their answers, one at a time, until either side closes it.
void serve_connection(tcp::socket socket, const SharedState& shared_state);

}  // namespace giveway::http

#pragma once

#include <functional>
#include <string>

#include "device/device.h"

namespace giveway::device {

// Both ends of ggml's RPC.

/// The devices that the workers at these HOST:PORT lend. Refuses, by name, one that does not answer.
Devices connect_workers(const std::vector<std::string>& addresses);

/// Lends the devices to one server after another. It returns only by an error.
void serve_devices(const Devices& devices, const std::string& host, int port, int threads);

/// ggml cannot go on after it loses a worker, and every thread that waits for that worker waits for ever. While this
/// lasts, `farewell` is called first, with a message that names the worker. Then the process exits.
class WorkerLoss {
 public:
  explicit WorkerLoss(std::function<void(const std::string& message)> farewell);
  WorkerLoss(const WorkerLoss&) = delete;
  WorkerLoss& operator=(const WorkerLoss&) = delete;
  ~WorkerLoss();
};

}  // namespace giveway::device

#!/usr/bin/env bash
# Starts two replicas of a model, and sglang-router in front of them. Ctrl-C stops them all.
#
#   pip install sglang-router
#   PATH=build:$PATH examples/replicas.sh HuggingFaceTB/SmolLM2-135M-Instruct --threads 1
#
# Its arguments are those of `giveway serve`. Each replica wants cores, or a GPU, of its own.
set -euo pipefail
trap 'kill $(jobs -p) 2>/dev/null' EXIT

urls=()
for port in ${REPLICA_PORTS:-8081 8082}; do
  # The router gives the model "unknown" to a request that names none.
  giveway serve "$@" --port "$port" --alias unknown \
    --state-dir "${STATE:-${XDG_STATE_HOME:-$HOME/.local/state}/giveway}/replica-$port" &
  urls+=("http://127.0.0.1:$port")
  echo "Replica at ${urls[-1]} is process $!"
  # One at a time, so that the first one downloads the model for both.
  until curl -sf -o /dev/null --noproxy '*' --max-time 1 "${urls[-1]}/health"; do
    kill -0 $! && sleep 0.2 || exit 1
  done
done

# After two failures it leaves a replica out, so the same request is tried on the other.
python3 -m sglang_router.launch_router --worker-urls "${urls[@]}" --policy cache_aware --cb-failure-threshold 2 --port "${PORT:-8080}" --log-level warn --host 127.0.0.1 \
  --prometheus-host 127.0.0.1 --prometheus-port "${METRICS_PORT:-29000}" &
wait $!

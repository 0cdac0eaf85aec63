#!/usr/bin/env bash
# Runs a command with the tools that build one of ggml's back ends, and installs them first if need be.
#
#   with-gpu-tools.sh cuda COMMAND...     conda-forge's CUDA compiler, unless there is an nvcc
#   with-gpu-tools.sh vulkan COMMAND...   Vulkan's headers, and Mesa's software driver as the only device
source "$(dirname "$0")/common.sh"

env=$DEPS/$1
from_conda_forge() {
  [ ! -d "$env/conda-meta" ] || return 0
  command -v micromamba >/dev/null || die "Installing $* needs micromamba."
  say "Installing with micromamba: $*"
  micromamba create -y -q -p "$env" -c conda-forge "$@"
}

case $1 in
cuda)
  if ! command -v nvcc >/dev/null; then
    from_conda_forge cuda-version=13.2 cuda-nvcc-tools cuda-nvcc-impl cuda-cudart-dev cuda-driver-dev cuda-nvml-dev \
      libcublas-dev cuda-cccl
    export CUDACXX=$env/bin/nvcc CUDAToolkit_ROOT=$env/targets/$(uname -m)-linux PATH=$PATH:$env/bin
  fi
  ;;
vulkan)
  # Debian 12's headers are too old for ggml.
  apt_install glslc libvulkan-dev spirv-headers
  from_conda_forge libvulkan-headers mesa-lavapipe
  driver=$(echo "$env"/share/vulkan/icd.d/lvp_icd.*.json)
  export CMAKE_INCLUDE_PATH=$env/include VK_ICD_FILENAMES=$driver GGML_VK_VISIBLE_DEVICES=0
  ;;
*) die "The tools are those of cuda or of vulkan, not of '$1'." ;;
esac
exec "${@:2}"

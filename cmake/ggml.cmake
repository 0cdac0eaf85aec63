# Provides ggml::ggml: an installed one, or one built by scripts/build-ggml.sh. The back ends of GPUs are libraries
# beside the program, so it still starts on a machine that lacks their drivers.
set(GGML_SOURCE "" CACHE PATH "A folder with the source of ggml, to build in place of a fetched one")
set(GIVEWAY_BACKENDS auto CACHE STRING "Of cuda, metal and vulkan; or none; or auto, for the GPU that is here")

if(GGML_SOURCE)
  set(ggml_root "${PROJECT_BINARY_DIR}/ggml")
else()
  set(ggml_root "${GIVEWAY_DEPS}/ggml")
endif()

function(build_ggml prefix)
  if(NOT EXISTS "${prefix}/LICENSE")
    execute_process(
      COMMAND "${CMAKE_COMMAND}" -E env "GGML_SOURCE=${GGML_SOURCE}"
              "${PROJECT_SOURCE_DIR}/scripts/build-ggml.sh" "${prefix}" ${ARGN}
      COMMAND_ERROR_IS_FATAL ANY)
  endif()
endfunction()

if(GIVEWAY_PORTABLE)
  # ggml loads the best of these at run time.
  set(ggml_prefix "${ggml_root}/any-cpu")
  set(cpu_flags -DGGML_NATIVE=OFF -DGGML_BACKEND_DL=ON -DGGML_CPU_ALL_VARIANTS=ON)
else()
  # It is built for this CPU, and a home folder may be shared between machines.
  cmake_host_system_information(RESULT cpu QUERY PROCESSOR_DESCRIPTION)
  if(EXISTS /proc/cpuinfo)
    file(STRINGS /proc/cpuinfo cpu REGEX "^(flags|Features)" LIMIT_COUNT 1)
  endif()
  string(MD5 cpu "${cpu}")
  string(SUBSTRING "${cpu}" 0 8 cpu)
  set(ggml_prefix "${ggml_root}/cpu-${cpu}")
endif()
# ThreadSanitizer must see ggml's barriers, since some of our kernels run on its threads.
if(CMAKE_BUILD_TYPE STREQUAL Sanitized AND CMAKE_CXX_FLAGS_SANITIZED MATCHES "sanitize=thread")
  string(APPEND ggml_prefix -tsan)
  set(cpu_flags -DGGML_SANITIZE_THREAD=ON)
endif()

# An earlier configuration may have found one that was built for another CPU.
if(ggml_DIR MATCHES "^(${GIVEWAY_DEPS}|${PROJECT_BINARY_DIR})/")
  foreach(name IN ITEMS ggml_DIR GGML_LIBRARY GGML_BASE_LIBRARY GGML_CPU_LIBRARY GGML_RPC_LIBRARY)
    unset(${name} CACHE)
  endforeach()
endif()
if(NOT GGML_SOURCE AND NOT cpu_flags)
  find_package(ggml 1.1.1 QUIET CONFIG)
endif()
if(ggml_FOUND)
  return() # It has its own back ends.
endif()
build_ggml("${ggml_prefix}" -DGGML_RPC=ON -DGGML_RPC_RDMA=OFF -DGGML_METAL=OFF -DGGML_BLAS=OFF ${cpu_flags})
find_package(ggml 1.1.1 REQUIRED CONFIG PATHS "${ggml_prefix}" NO_DEFAULT_PATH)

# What is installed with the program.
set(GIVEWAY_GGML_LICENSE "${ggml_prefix}/LICENSE")
file(GLOB GIVEWAY_GGML_LIBRARIES "${ggml_prefix}/lib/libggml*" "${ggml_prefix}/bin/libggml*")

set(backends ${GIVEWAY_BACKENDS})
if(GIVEWAY_BACKENDS STREQUAL auto)
  find_package(CUDAToolkit QUIET)
  find_package(Vulkan 1.3.272 QUIET)
  find_package(SPIRV-Headers QUIET CONFIG)
  file(GLOB render_nodes /dev/dri/renderD*)
  if(APPLE)
    set(backends metal)
  elseif(CUDAToolkit_NVCC_EXECUTABLE AND EXISTS /dev/nvidiactl)
    set(backends cuda)
  elseif(Vulkan_FOUND AND Vulkan_GLSLC_EXECUTABLE AND SPIRV-Headers_FOUND AND render_nodes)
    set(backends vulkan)
  endif()
endif()
list(REMOVE_ITEM backends auto none)

if(cuda IN_LIST backends)
  find_package(CUDAToolkit REQUIRED)
endif()
set(cuda_flags -DGGML_CUDA=ON -DGGML_CUDA_GRAPHS=ON -DGGML_CUDA_NCCL=OFF -DGGML_CUDA_FA_QUANTS=f16-f16,q8_0-q8_0
               "-DCMAKE_INSTALL_RPATH=${CUDAToolkit_LIBRARY_DIR}")
set(GIVEWAY_CUDA_ARCH native CACHE STRING "One of CMake's CUDA architectures, such as 90 or 80-virtual")
list(APPEND cuda_flags -DCMAKE_CUDA_ARCHITECTURES=${GIVEWAY_CUDA_ARCH})
set(metal_flags -DGGML_METAL=ON)
set(vulkan_flags -DGGML_VULKAN=ON)
foreach(backend IN ITEMS cuda metal vulkan)
  set(library "libggml-${backend}.so")
  file(REMOVE "${PROJECT_BINARY_DIR}/${library}")
  if(backend IN_LIST backends)
    string(REPLACE cuda "cuda-${GIVEWAY_CUDA_ARCH}" folder ${backend})
    build_ggml("${ggml_root}/${folder}" -DGGML_BACKEND_DL=ON -DGGML_NATIVE=OFF -DGGML_CPU=OFF -DGGML_BLAS=OFF
               ${${backend}_flags})
    file(CREATE_LINK "${ggml_root}/${folder}/bin/${library}" "${PROJECT_BINARY_DIR}/${library}" SYMBOLIC)
    list(APPEND GIVEWAY_GGML_LIBRARIES "${ggml_root}/${folder}/bin/${library}")
    list(REMOVE_ITEM backends ${backend})
  endif()
endforeach()
if(backends)
  message(FATAL_ERROR "GIVEWAY_BACKENDS has '${backends}'. It takes cuda, metal, vulkan, none or auto.")
endif()

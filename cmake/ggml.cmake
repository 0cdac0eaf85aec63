# Provides ggml::ggml: an installed one, or one built by scripts/build-ggml.sh.
set(GGML_SOURCE "" CACHE PATH "A folder with the source of ggml, to build in place of a fetched one")

if(GGML_SOURCE)
  set(ggml_prefix "${PROJECT_BINARY_DIR}/ggml")
else()
  # It is built for this CPU, and a home folder may be shared between machines.
  cmake_host_system_information(RESULT cpu QUERY PROCESSOR_DESCRIPTION)
  if(EXISTS /proc/cpuinfo)
    file(STRINGS /proc/cpuinfo cpu REGEX "^(flags|Features)" LIMIT_COUNT 1)
  endif()
  string(MD5 cpu "${cpu}")
  string(SUBSTRING "${cpu}" 0 8 cpu)
  set(ggml_prefix "${GIVEWAY_DEPS}/ggml-${cpu}")
  find_package(ggml 1.1.1 QUIET CONFIG PATHS "${ggml_prefix}")
endif()

if(NOT ggml_FOUND)
  if(NOT EXISTS "${ggml_prefix}/include/ggml.h")
    execute_process(
      COMMAND "${CMAKE_COMMAND}" -E env "GGML_SOURCE=${GGML_SOURCE}"
              "${PROJECT_SOURCE_DIR}/scripts/build-ggml.sh" "${ggml_prefix}"
      COMMAND_ERROR_IS_FATAL ANY)
  endif()
  unset(ggml_DIR CACHE)
  find_package(ggml 1.1.1 REQUIRED CONFIG PATHS "${ggml_prefix}" NO_DEFAULT_PATH)
endif()

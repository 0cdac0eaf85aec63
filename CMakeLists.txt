cmake_minimum_required(VERSION 3.22)
project(giveway VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

option(GIVEWAY_TESTS "Build the tests and the kernel benchmarks" ON)
option(GIVEWAY_FUZZ "Build only the fuzzer, which needs Clang" OFF)
option(GIVEWAY_PORTABLE "Build for any CPU of this architecture, as a package needs" OFF)
option(CMAKE_UNITY_BUILD "Compile the files of each folder as one" ON)
option(GIVEWAY_WERROR "Treat warnings as errors" OFF)

# The same folder as in scripts/common.sh.
if(DEFINED ENV{GIVEWAY_DEPS})
  set(GIVEWAY_DEPS "$ENV{GIVEWAY_DEPS}")
elseif(DEFINED ENV{XDG_CACHE_HOME})
  set(GIVEWAY_DEPS "$ENV{XDG_CACHE_HOME}/giveway")
else()
  set(GIVEWAY_DEPS "$ENV{HOME}/.cache/giveway")
endif()

find_package(Threads REQUIRED)
set(Boost_USE_STATIC_LIBS ON)  # Its shared libraries change their names with every release.
find_package(Boost 1.81 REQUIRED CONFIG COMPONENTS url)
find_package(CLI11 REQUIRED)
find_package(CURL REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(spdlog REQUIRED)
find_package(SQLite3 REQUIRED)
find_library(LIBEDIT edit REQUIRED)
find_path(XXHASH_INCLUDE xxhash.h REQUIRED)
include(cmake/ggml.cmake)
include(cmake/bridge.cmake)

# Options are filled in by field name, and the fields that are left out keep their defaults.
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers $<$<BOOL:${GIVEWAY_WERROR}>:-Werror>)

# Most of a small file's time goes to the libraries' headers, in the compiler and in clang-tidy. So a folder's files are
# compiled as one, and their private names must differ.
function(compile_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    get_filename_component(folder "${source}" ABSOLUTE)
    cmake_path(GET folder PARENT_PATH folder)
    cmake_path(GET folder FILENAME folder)
    set_source_files_properties("${source}" PROPERTIES UNITY_GROUP "${folder}")
  endforeach()
endfunction()

if(GIVEWAY_FUZZ)
  add_subdirectory(tests/fuzz)
  return()
endif()

include(cmake/page.cmake)
add_subdirectory(src)
if(NOT CMAKE_BUILD_TYPE STREQUAL Sanitized)
  include(cmake/install.cmake)
endif()
if(GIVEWAY_TESTS)
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()

# All of the program but its main function, for the tests and the benchmarks to link as well.
add_library(giveway_core STATIC)
target_link_libraries(giveway_core PUBLIC giveway_common giveway_bridge giveway_embedded)

add_library(giveway_common INTERFACE)
target_include_directories(giveway_common INTERFACE "${CMAKE_CURRENT_SOURCE_DIR}")
target_include_directories(giveway_common SYSTEM INTERFACE "${XXHASH_INCLUDE}" "${PROTOZERO_INCLUDE}")
target_compile_definitions(giveway_common INTERFACE GIVEWAY_VERSION="${PROJECT_VERSION}")
target_link_libraries(giveway_common INTERFACE
  Boost::headers Boost::url CLI11::CLI11 CURL::libcurl fmt::fmt ggml::ggml nlohmann_json::nlohmann_json spdlog::spdlog
  SQLite::SQLite3 Threads::Threads ${LIBEDIT} ${CMAKE_DL_LIBS})

# unit(NAME [BRIDGE] [OPTIMIZE FLAG] FOLDERS FOLDER...) compiles the files of these folders as one translation unit.
# Most of a small unit's time goes to the same headers and templates. One with BRIDGE includes the headers that cargo
# generates, and so waits for it. OPTIMIZE replaces the -O2 of a release build.
function(unit name)
  cmake_parse_arguments(PARSE_ARGV 1 unit BRIDGE OPTIMIZE FOLDERS)
  list(TRANSFORM unit_FOLDERS APPEND "/*.cpp")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${unit_FOLDERS})
  add_library(giveway_${name} OBJECT ${sources})
  target_link_libraries(giveway_${name} PRIVATE giveway_common)
  if(unit_BRIDGE)
    target_link_libraries(giveway_${name} PRIVATE giveway_bridge)
  endif()
  target_compile_options(giveway_${name} PRIVATE $<$<CONFIG:Release>:${unit_OPTIMIZE}>)
  target_sources(giveway_core PRIVATE $<TARGET_OBJECTS:giveway_${name}>)
endfunction()

# Ninja starts them in this order, so the last is a short one.
unit(sched FOLDERS sched)
unit(tensors FOLDERS base device draft engine formats infer kernels model train)
# These are off the hot path, and build a quarter faster at -O1.
unit(text BRIDGE OPTIMIZE -O1 FOLDERS chat disk merge text)
unit(work BRIDGE OPTIMIZE -O1 FOLDERS adapters batches catalog data eval jobs learn loading store tinker)
unit(api OPTIMIZE -O1 FOLDERS api)
unit(program BRIDGE OPTIMIZE -O1 FOLDERS bench cli client http server)
# The loops over pixels are vectorized only at -O3.
unit(encoders BRIDGE OPTIMIZE -O3 FOLDERS embed vision)

# Merging has one hot loop, which asks to be vectorized. Clang warns that it cannot be under a sanitizer.
target_compile_options(giveway_text PRIVATE -fopenmp-simd $<$<BOOL:${GIVEWAY_FUZZ}>:-Wno-pass-failed>)

# Its tests simulate hours.
target_compile_options(giveway_sched PRIVATE $<$<CONFIG:Sanitized>:-O1>)

# Each instruction set is one file, entered only after the CPU has been asked. Without contraction, the order and
# rounding of every sum are what the source says.
file(GLOB instruction_sets kernels/simd/*.cpp)
set_source_files_properties(${instruction_sets} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set(simd $<IF:$<CONFIG:Sanitized>,-Og,-O3> -ffp-contract=off)
set_source_files_properties(kernels/simd/plain.cpp PROPERTIES COMPILE_OPTIONS "${simd}")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set_source_files_properties(kernels/simd/neon.cpp PROPERTIES COMPILE_OPTIONS "${simd};-march=armv8.2-a+dotprod")
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 ${simd} -mavx2 -mfma -mf16c)
  set_source_files_properties(kernels/simd/avx2.cpp kernels/simd/avx_vnni.cpp PROPERTIES COMPILE_OPTIONS "${avx2}")
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
  set_source_files_properties(kernels/simd/avx512.cpp kernels/simd/amx.cpp PROPERTIES COMPILE_OPTIONS "${avx512}")
  set(GIVEWAY_AVX512_OPTIONS ${avx512} PARENT_SCOPE)
endif()

add_executable(giveway main.cpp)
target_link_libraries(giveway PRIVATE giveway_core)

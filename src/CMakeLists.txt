# room(NAME LIBRARY...) makes the folder NAME a library that links only what it names. docs/map.md explains each.
function(room name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${name}/*.cpp")
  add_library(giveway_${name} STATIC ${sources})
  target_include_directories(giveway_${name} PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
  target_link_libraries(giveway_${name} PUBLIC ${ARGN})
  compile_by_folder(giveway_${name})
endfunction()

room(base spdlog::spdlog fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
room(sched giveway_base)
room(kernels giveway_base ggml::ggml)
room(device giveway_base ggml::ggml)
room(formats giveway_base ggml::ggml)
room(text giveway_formats giveway_bridge)
room(chat giveway_text)
room(model giveway_formats giveway_kernels giveway_device)
room(infer giveway_model)
room(train giveway_model)
room(engine giveway_sched giveway_infer giveway_train)
room(store giveway_base SQLite::SQLite3)
room(jobs giveway_store giveway_formats giveway_chat giveway_engine)
room(learn giveway_jobs)
room(http giveway_base Boost::headers)
room(api giveway_http giveway_chat giveway_jobs giveway_learn giveway_store giveway_engine giveway_embedded)
room(client giveway_base CURL::libcurl)
room(cli giveway_api giveway_client CLI11::CLI11 ${LIBEDIT})

target_include_directories(giveway_model SYSTEM PRIVATE "${XXHASH_INCLUDE}")
target_compile_definitions(giveway_base PUBLIC GIVEWAY_VERSION="${PROJECT_VERSION}")

# These rooms are off the hot path, and build in half the time at -O1.
foreach(name IN ITEMS store jobs learn http api client cli)
  target_compile_options(giveway_${name} PRIVATE $<$<CONFIG:Release>:-O1>)
endforeach()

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
  set_source_files_properties(kernels/simd/avx2.cpp PROPERTIES COMPILE_OPTIONS "${avx2}")
  set_source_files_properties(kernels/simd/avx512.cpp PROPERTIES
    COMPILE_OPTIONS "${avx2};-mavx512f;-mavx512bw;-mavx512dq;-mavx512vl;-mavx512vnni")
endif()

add_executable(giveway main.cpp)
target_link_libraries(giveway PRIVATE giveway_cli)

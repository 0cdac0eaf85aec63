# Provides giveway_bridge: the static library that cargo builds from rust/, with its cxx headers.
set(CARGO "${PROJECT_SOURCE_DIR}/scripts/cargo.sh")

set(cargo_target "${GIVEWAY_DEPS}/cargo")
set(bridge_dir "${PROJECT_BINARY_DIR}/bridge")
set(bridge_library "${bridge_dir}/libgiveway_bridge.a")
file(GLOB rust_sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/rust/*.*" "${PROJECT_SOURCE_DIR}/rust/src/*.rs")
file(MAKE_DIRECTORY "${bridge_dir}")

# Clones share cargo's folder for the sake of the crates, so the results are copied out of it.
add_custom_command(
  OUTPUT "${bridge_library}" "${bridge_dir}/bridge.h" "${bridge_dir}/cxx.h"
  COMMAND "${CARGO}" build --release --locked --target-dir "${cargo_target}"
  COMMAND "${CMAKE_COMMAND}" -E copy "${cargo_target}/release/libgiveway_bridge.a" "${bridge_library}"
  COMMAND "${CMAKE_COMMAND}" -E copy_if_different "${cargo_target}/cxxbridge/giveway-bridge/src/lib.rs.h"
          "${bridge_dir}/bridge.h"
  COMMAND "${CMAKE_COMMAND}" -E copy_if_different "${cargo_target}/cxxbridge/rust/cxx.h" "${bridge_dir}/cxx.h"
  DEPENDS ${rust_sources}
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}/rust"
  COMMENT "Building the Rust bridge")
add_custom_target(bridge_build DEPENDS "${bridge_library}")

add_library(giveway_bridge INTERFACE)
add_dependencies(giveway_bridge bridge_build)
target_include_directories(giveway_bridge SYSTEM INTERFACE "${bridge_dir}")
target_link_libraries(giveway_bridge INTERFACE "${bridge_library}" Threads::Threads ${CMAKE_DL_LIBS})
# Each crate is one object file, and much of it is never called.
target_link_options(giveway_bridge INTERFACE $<IF:$<PLATFORM_ID:Darwin>,LINKER:-dead_strip,LINKER:--gc-sections>)

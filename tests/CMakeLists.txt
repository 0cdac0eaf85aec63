find_package(GTest REQUIRED)

file(GLOB unit_sources CONFIGURE_DEPENDS "unit/*.cpp")
add_executable(unit_tests ${unit_sources} fuzz/targets.cpp)
target_include_directories(unit_tests PRIVATE .)
target_compile_options(unit_tests PRIVATE $<$<CONFIG:Release>:-O1>)
set_source_files_properties(unit/amx_model.cpp PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS "${GIVEWAY_AVX512_OPTIONS}")
target_link_libraries(unit_tests PRIVATE giveway_core GTest::gmock GTest::gtest_main)

# Lets the tests in Python see what no route shows, such as gradients.
add_executable(probe probe.cpp)
target_compile_options(probe PRIVATE $<$<CONFIG:Release>:-O1>)
target_link_libraries(probe PRIVATE giveway_core)

add_executable(engine_probe engine_probe.cpp)
target_compile_options(engine_probe PRIVATE $<$<CONFIG:Release>:-O1>)
target_link_libraries(engine_probe PRIVATE giveway_core)

add_executable(fuzzer main.cpp targets.cpp)
target_include_directories(fuzzer PRIVATE ..)
target_link_libraries(fuzzer PRIVATE giveway_core)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)

find_package(benchmark REQUIRED)

add_executable(kernel_bench kernels.cpp)
target_link_libraries(kernel_bench PRIVATE giveway_core benchmark::benchmark)

# It is left out of `all`, since it runs only on the CPU that built it.
add_executable(limits EXCLUDE_FROM_ALL limits.cpp)
target_compile_options(limits PRIVATE -O3 -march=native)
target_link_libraries(limits PRIVATE giveway_core)

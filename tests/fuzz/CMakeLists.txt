# Only the parsers are compiled, and not their whole folders.
set(parsers base/*.cpp formats/*.cpp http/decoding.cpp data/*rows.cpp data/records.cpp data/row_forms.cpp text/gbnf.cpp
            chat/call_reader.cpp chat/conversation.cpp chat/reply_parser.cpp chat/tools.cpp
            model/config*.cpp model/family.cpp model/rope.cpp)
list(TRANSFORM parsers PREPEND "${PROJECT_SOURCE_DIR}/src/")
file(GLOB parsers CONFIGURE_DEPENDS ${parsers})

add_executable(fuzzer main.cpp targets.cpp ${parsers})
target_include_directories(fuzzer PRIVATE "${PROJECT_SOURCE_DIR}/src" ..)
target_link_libraries(fuzzer PRIVATE spdlog::spdlog nlohmann_json::nlohmann_json ggml::ggml Boost::url giveway_bridge)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)

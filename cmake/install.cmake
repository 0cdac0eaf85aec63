# What `cmake --install` and CPack install. The program lives beside its private libraries, where it looks for ggml's
# back ends, and bin has a link to it. So the installed tree can be moved.
set(private lib/giveway)
set(packaging "${PROJECT_SOURCE_DIR}/packaging")
set(made "${PROJECT_BINARY_DIR}/installed")
file(MAKE_DIRECTORY "${made}")

set_target_properties(giveway PROPERTIES INSTALL_RPATH "$<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>")
install(TARGETS giveway DESTINATION ${private})
file(CREATE_LINK ../${private}/giveway "${made}/giveway" SYMBOLIC)
install(FILES "${made}/giveway" DESTINATION bin)
install(FILES ${GIVEWAY_GGML_LIBRARIES} DESTINATION ${private})

# These two change their names with every release, so a package brings its own. An RPATH, unlike a RUNPATH, also holds
# when one of them looks for the other.
if(GIVEWAY_PORTABLE AND NOT APPLE)
  install(IMPORTED_RUNTIME_ARTIFACTS spdlog::spdlog fmt::fmt DESTINATION ${private})
  target_link_options(giveway PRIVATE LINKER:--disable-new-dtags)
endif()

# made_at_install(FILE COMMAND...) writes the command's output to FILE in that folder.
function(made_at_install file)
  list(JOIN ARGN "\" \"" command)
  install(CODE "execute_process(COMMAND \"${command}\" OUTPUT_FILE \"${made}/${file}\" COMMAND_ERROR_IS_FATAL ANY)")
endfunction()

made_at_install(giveway.1 $<TARGET_FILE:giveway> man-page)
made_at_install(giveway.bash $<TARGET_FILE:giveway> completion bash)
made_at_install(_giveway $<TARGET_FILE:giveway> completion zsh)
made_at_install(giveway.fish $<TARGET_FILE:giveway> completion fish)
install(FILES "${made}/giveway.1" DESTINATION share/man/man1)
install(FILES "${made}/giveway.bash" DESTINATION share/bash-completion/completions RENAME giveway)
install(FILES "${made}/_giveway" DESTINATION share/zsh/$<IF:$<BOOL:${GIVEWAY_PORTABLE}>,vendor-completions,site-functions>)
install(FILES "${made}/giveway.fish" DESTINATION share/fish/vendor_completions.d)
if(NOT APPLE)
  install(FILES "${packaging}/giveway.service" DESTINATION lib/systemd/system)
endif()

# `sudo cmake --install` would find neither the user's Rust nor its crates, so this is made with the program.
add_custom_command(
  OUTPUT "${made}/NOTICES"
  COMMAND node "${packaging}/notices.mjs" "${CARGO}" "${page_dir}" ${GIVEWAY_GGML_LICENSE} > "${made}/NOTICES"
  DEPENDS "${packaging}/notices.mjs" rust/Cargo.lock web/package-lock.json
  VERBATIM)
add_custom_target(notices DEPENDS "${made}/NOTICES")
add_dependencies(notices bridge_build giveway_embedded)
add_dependencies(giveway notices)
install(FILES README.md SECURITY.md "${made}/NOTICES" DESTINATION share/doc/giveway)
install(FILES LICENSE DESTINATION share/doc/giveway RENAME copyright)
install(DIRECTORY docs examples DESTINATION share/doc/giveway USE_SOURCE_PERMISSIONS)

set(CPACK_GENERATOR TGZ)
if(EXISTS /etc/debian_version)
  list(APPEND CPACK_GENERATOR DEB)
endif()
set(CPACK_PACKAGE_FILE_NAME "giveway-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR}")
set(CPACK_PACKAGE_CONTACT "The Giveway project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "local LLM server where long work gives way")
set(CPACK_PACKAGE_DESCRIPTION "It shares one copy of a model between replies, prompts and LoRA training.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS /usr/${private})
set(CPACK_DEBIAN_PACKAGE_DEPENDS ca-certificates)
include(CPack)

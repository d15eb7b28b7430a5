add_executable(write_reference completion.cc main.cc man_page.cc outline.cc)
target_link_libraries(write_reference PRIVATE cli_command_line)
target_compile_options(write_reference PRIVATE -O0)

set(pages reprise.1 reprise.bash reprise.zsh reprise.fish)
add_custom_command(OUTPUT ${pages}
  COMMAND write_reference ${PROJECT_VERSION} ${CMAKE_CURRENT_BINARY_DIR}
  DEPENDS write_reference VERBATIM)
add_custom_target(reference ALL DEPENDS ${pages})

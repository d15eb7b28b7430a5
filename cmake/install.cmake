# What `cmake --install` puts under a prefix, and the target `product_parts`, which builds just that.
# Reprise finds its parts from its own path, so the folders' names are fixed, and no file names the
# prefix. docs/install.md shows the tree.

add_custom_target(product_parts)

# Whatever is built into bin/, libexec/ or lib/ is installed in the same place.
function(install_parts_under folder)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    foreach(kind IN ITEMS RUNTIME LIBRARY)
      get_target_property(output ${target} ${kind}_OUTPUT_DIRECTORY)
      if(NOT output)
        continue()
      endif()
      file(RELATIVE_PATH place ${PROJECT_BINARY_DIR} ${output})
      # It keeps the path of a library that the system does not know, such as a site's own MPI.
      set_target_properties(${target} PROPERTIES
        BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)
      install(TARGETS ${target} ${kind} DESTINATION ${place})
      add_dependencies(product_parts ${target})
    endforeach()
  endforeach()
  get_directory_property(folders DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(inner IN LISTS folders)
    install_parts_under(${inner})
  endforeach()
endfunction()
install_parts_under(${PROJECT_SOURCE_DIR})

configure_file(deploy/fetch_criu.sh ${REPRISE_LIBEXEC_DIR}/fetch-criu COPYONLY)
install(PROGRAMS ${REPRISE_LIBEXEC_DIR}/fetch-criu DESTINATION libexec/reprise)
# Never without its list of sources. The disassembler is never installed: its licence is NVIDIA's.
file(GLOB criu_sources CONFIGURE_DEPENDS ${REPRISE_DEPS_DIR}/criu/SOURCES)
if(REPRISE_INSTALL_CRIU AND criu_sources)
  install(DIRECTORY ${REPRISE_DEPS_DIR}/criu/ DESTINATION libexec/reprise/criu USE_SOURCE_PERMISSIONS)
else()
  install(CODE [[message(STATUS
    "Without a private CRIU: install CRIU 4.1 or later, or run libexec/reprise/fetch-criu")]])
endif()

install(FILES coordinator/policy/shipped.policy DESTINATION share/reprise RENAME learned.policy)
install(FILES LICENSE README.md DESTINATION share/doc/reprise)
install(DIRECTORY docs DESTINATION share/doc/reprise)

add_dependencies(product_parts reference)
set(reference ${PROJECT_BINARY_DIR}/cli/reference/reprise)
install(FILES ${reference}.1 DESTINATION share/man/man1)
install(FILES ${reference}.bash DESTINATION share/bash-completion/completions RENAME reprise)
install(FILES ${reference}.zsh DESTINATION share/zsh/site-functions RENAME _reprise)
install(FILES ${reference}.fish DESTINATION share/fish/vendor_completions.d)

# The header for applications, as Reprise::api and for pkg-config.
add_library(application_header INTERFACE)
target_link_libraries(application_header INTERFACE ${CMAKE_DL_LIBS})
set_target_properties(application_header PROPERTIES EXPORT_NAME api)
install(FILES include/reprise.h DESTINATION include)
install(TARGETS application_header EXPORT RepriseConfig INCLUDES DESTINATION include)
install(EXPORT RepriseConfig NAMESPACE Reprise:: DESTINATION share/reprise/cmake)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(RepriseConfigVersion.cmake
  COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)
install(FILES ${PROJECT_BINARY_DIR}/RepriseConfigVersion.cmake DESTINATION share/reprise/cmake)
configure_file(cmake/reprise.pc.in reprise.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/reprise.pc DESTINATION share/pkgconfig)

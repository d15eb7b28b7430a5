# The target `packages`: a .deb and a tarball of the installed tree, stripped, in build/packages.

set(CPACK_GENERATOR TGZ)
find_program(DPKG_SHLIBDEPS dpkg-shlibdeps)
if(DPKG_SHLIBDEPS)
  list(APPEND CPACK_GENERATOR DEB)
  set(CPACK_REPRISE_SHLIBDEPS ${DPKG_SHLIBDEPS})
  set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/debian_package.cmake)
endif()

set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PACKAGE_NAME reprise)
set(CPACK_PACKAGE_VENDOR "The Reprise project")
set(CPACK_PACKAGE_CONTACT "${CPACK_PACKAGE_VENDOR} <maintainers@reprise.invalid>")
set(CPACK_PACKAGE_DESCRIPTION
  "Reprise takes a job through GPU faults, crashes, hangs, lost nodes and
preemption, and gives the result that an undisturbed run would have given.
Without a GPU, jobs run on a built-in CPU device.")
set(CPACK_PACKAGE_FILE_NAME reprise-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_STRIP_FILES ON)
set(CPACK_SOURCE_GENERATOR "") # `git archive` makes that.
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
include(CPack)

# CPack's own target, `package`, would build the tests first.
add_custom_target(packages COMMAND ${CMAKE_CPACK_COMMAND} USES_TERMINAL VERBATIM)
add_dependencies(packages product_parts)

# A second build, at the price of linking: another version, and every file that a process maps has
# its code elsewhere. from_commit.sh puts a build of other sources in its place.
set(other ${CMAKE_CURRENT_BINARY_DIR}/other)
add_custom_target(other_build ALL)

function(link_again target folder)
  get_target_property(type ${target} TYPE)
  if(type STREQUAL EXECUTABLE)
    add_executable(other_${target} $<TARGET_OBJECTS:${target}> ${ARGN})
  else()
    add_library(other_${target} SHARED $<TARGET_OBJECTS:${target}>)
  endif()
  set_target_properties(other_${target} PROPERTIES OUTPUT_NAME ${target} LINKER_LANGUAGE CXX
    RUNTIME_OUTPUT_DIRECTORY ${other}/${folder} LIBRARY_OUTPUT_DIRECTORY ${other}/${folder})
  foreach(property IN ITEMS LINK_LIBRARIES LINK_OPTIONS OUTPUT_NAME SOVERSION)
    get_target_property(value ${target} ${property})
    if(value)
      set_property(TARGET other_${target} PROPERTY ${property} ${value})
    endif()
  endforeach()
  target_link_options(other_${target} PRIVATE LINKER:--sort-section=name,-z,noseparate-code)
  add_dependencies(other_build other_${target})
endfunction()

link_again(reprise bin other_build_info.cc)
link_again(reprise_interceptor lib/reprise)
link_again(reprise_holder lib/reprise)
foreach(library IN ITEMS cpu_cuda cpu_cudart cpu_nccl)
  link_again(${library} lib/reprise/cpu_device)
endforeach()

add_test(NAME upgrade
  COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/upgrade_test.py ${PROJECT_BINARY_DIR})
add_test(NAME upgrade_schemas
  COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/schemas_test.py)
add_test(NAME upgrade_from_commit
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/from_commit.sh ${PROJECT_BINARY_DIR})
set_tests_properties(upgrade upgrade_schemas PROPERTIES TIMEOUT 900)
set_tests_properties(upgrade_from_commit PROPERTIES LABELS release TIMEOUT 3600)

# Compiler settings shared by every target.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS ON) # REPRISE_TRY is a statement expression.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -g1")

add_compile_options(-Wall -Wextra -Werror -Wno-missing-field-initializers)

set(REPRISE_SANITIZE "" CACHE STRING "For -fsanitize=. Only the unit tests run in such a build")
if(REPRISE_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "-Og -g1")
  # The usual build has the warnings, and instrumented code draws false ones.
  add_compile_options(-fsanitize=${REPRISE_SANITIZE} -fno-sanitize-recover=all -w)
  add_link_options(-fsanitize=${REPRISE_SANITIZE})
endif()

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

# The tree that `reprise` finds its parts in, relative to its own path.
set(REPRISE_BIN_DIR ${PROJECT_BINARY_DIR}/bin)
set(REPRISE_LIBEXEC_DIR ${PROJECT_BINARY_DIR}/libexec/reprise)
set(REPRISE_LIB_DIR ${PROJECT_BINARY_DIR}/lib/reprise)
set(REPRISE_CPU_DEVICE_DIR ${REPRISE_LIB_DIR}/cpu_device)
set(REPRISE_GENERATED_DIR ${PROJECT_BINARY_DIR}/generated)

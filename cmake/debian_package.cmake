# CPack runs this on the tree that it is about to pack. It works out which Debian packages the tree
# needs, and for the .deb puts files where Debian has them.

set(prefix ${CPACK_TEMPORARY_DIRECTORY}${CPACK_PACKAGING_INSTALL_PREFIX})
set(documents ${prefix}/share/doc/reprise)

# CPack's own use of dpkg-shlibdeps would also read the private CRIU, which has all that it needs.
file(GLOB parts LIST_DIRECTORIES false ${prefix}/bin/* ${prefix}/libexec/reprise/*)
file(GLOB_RECURSE libraries ${prefix}/lib/*)
set(binaries)
foreach(part IN LISTS parts libraries)
  file(READ ${part} magic LIMIT 4 HEX)
  if(magic STREQUAL "7f454c46" AND NOT IS_SYMLINK ${part})
    list(APPEND binaries ${part})
  endif()
endforeach()
set(scratch ${CPACK_TOPLEVEL_DIRECTORY}/shlibdeps)
file(WRITE ${scratch}/debian/control "") # It runs only in a source package.
execute_process(COMMAND ${CPACK_REPRISE_SHLIBDEPS} -O --ignore-missing-info ${binaries}
  WORKING_DIRECTORY ${scratch} RESULT_VARIABLE failed ERROR_VARIABLE complaints
  OUTPUT_VARIABLE depends OUTPUT_STRIP_TRAILING_WHITESPACE)
if(failed)
  message(FATAL_ERROR "dpkg-shlibdeps cannot tell what the packages depend on:\n${complaints}")
endif()
string(REPLACE "shlibs:Depends=" "" depends "${depends}, openmpi-bin")
file(WRITE ${documents}/DEPENDS "${depends}\n")

if(CPACK_GENERATOR STREQUAL DEB)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS ${depends})
  file(WRITE ${documents}/copyright
    "Reprise is under the Apache License 2.0: see /usr/share/common-licenses/Apache-2.0.\n")
  if(EXISTS ${prefix}/libexec/reprise/criu)
    file(APPEND ${documents}/copyright
      "\n/usr/libexec/reprise/criu holds CRIU and its libraries, which are under the GPL and other\n"
      "licences. The file SOURCES there names them, their licences and their source packages.\n")
  else()
    # Not a dependency, since Debian 12 has none so new.
    set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "criu (>= 4.1)")
  endif()
  file(RENAME ${prefix}/share/zsh/site-functions ${prefix}/share/zsh/vendor-completions)
  execute_process(COMMAND gzip -9n ${prefix}/share/man/man1/reprise.1 COMMAND_ERROR_IS_FATAL ANY)
endif()

# Whatever the umask.
execute_process(COMMAND chmod -R a+rX,go-w ${CPACK_TEMPORARY_DIRECTORY} COMMAND_ERROR_IS_FATAL ANY)

# reprise_schema(TARGET NAME.capnp [WIRE_ONLY]): compiles a schema into the target, with the plain
# structs that common/protocol/plain_structs.py makes of it. WIRE_ONLY is for RPC interfaces.
# Schemas in other folders are imported from the root: import "/common/protocol/image.capnp".
function(reprise_schema target schema)
  cmake_parse_arguments(arg "WIRE_ONLY" "" "" ${ARGN})
  cmake_path(ABSOLUTE_PATH schema)
  file(RELATIVE_PATH relative ${PROJECT_SOURCE_DIR} ${schema})
  string(REGEX REPLACE "\\.capnp$" "" stem ${REPRISE_GENERATED_DIR}/${relative})
  file(MAKE_DIRECTORY ${REPRISE_GENERATED_DIR})
  set(script ${PROJECT_SOURCE_DIR}/common/protocol/plain_structs.py)
  set(outputs ${stem}.capnp.h ${stem}.capnp.c++)
  set(plain)
  if(NOT arg_WIRE_ONLY)
    list(APPEND outputs ${stem}.h ${stem}_codec.h ${stem}.cc)
    set(plain COMMAND Python3::Interpreter ${script} ${schema} ${PROJECT_SOURCE_DIR}
                      ${REPRISE_GENERATED_DIR})
    # Control traffic is not hot, and these files are slow to optimise.
    set_source_files_properties(${stem}.cc PROPERTIES COMPILE_OPTIONS -Og)
  endif()
  add_custom_command(OUTPUT ${outputs}
    COMMAND ${CAPNP} compile -I${PROJECT_SOURCE_DIR} --src-prefix=${PROJECT_SOURCE_DIR}
            -oc++:${REPRISE_GENERATED_DIR} ${schema}
    ${plain}
    DEPENDS ${schema} ${script} VERBATIM)
  target_sources(${target} PRIVATE ${outputs})
endfunction()

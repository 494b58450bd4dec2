# Adds the target `tidy`, which runs KAISO_CLANG_TIDY with the project's .clang-tidy. Each source has a stamp, so
# that a second run checks only what changed.
function(add_tidy_target)
  cmake_parse_arguments(PARSE_ARGV 0 tidied "" "" "SOURCES;HEADERS")

  # clang-tidy must see this compiler's standard library, not the system's, but keeps its own intrinsics.
  set(compiler_headers ${CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES})
  list(FILTER compiler_headers EXCLUDE REGEX "/lib/gcc/[^/]+/[^/]+/include(-fixed)?$")
  list(TRANSFORM compiler_headers PREPEND --extra-arg=-isystem)
  list(PREPEND compiler_headers --extra-arg=-nostdlibinc)

  foreach(source ${tidied_SOURCES})
    file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR} ${source})
    string(MAKE_C_IDENTIFIER ${name} stamp)
    add_custom_command(
      OUTPUT ${stamp}.tidy
      COMMAND ${KAISO_CLANG_TIDY} --quiet -p ${PROJECT_BINARY_DIR} ${compiler_headers} ${source}
      COMMAND ${CMAKE_COMMAND} -E touch ${stamp}.tidy
      DEPENDS ${source} ${tidied_HEADERS} .clang-tidy
      COMMENT "clang-tidy ${name}"
      VERBATIM)
    list(APPEND stamps ${stamp}.tidy)
  endforeach()
  add_custom_target(tidy DEPENDS ${stamps})
endfunction()

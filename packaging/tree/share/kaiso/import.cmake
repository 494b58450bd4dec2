# Makes targets of the tree's libraries, wherever it has been put.
function(kaiso_import target)
  cmake_parse_arguments(PARSE_ARGV 1 imported "" "LIBRARY;ENGINE" "")
  if(TARGET ${target})
    return()
  endif()
  get_filename_component(prefix "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../.." ABSOLUTE)
  add_library(${target} SHARED IMPORTED)
  set_target_properties(${target} PROPERTIES
    IMPORTED_LOCATION "${prefix}/lib/kaiso/lib${imported_LIBRARY}.so.0.1"
    INTERFACE_INCLUDE_DIRECTORIES "${prefix}/include"
    INTERFACE_COMPILE_FEATURES cxx_std_20
    # The tree's C++ library may be newer than the compiler's, and programs then load that one.
    INTERFACE_LINK_OPTIONS "LINKER:-rpath-link,${prefix}/lib/kaiso,--allow-shlib-undefined,--disable-new-dtags")
  if(imported_ENGINE)
    set_property(TARGET ${target} APPEND PROPERTY INTERFACE_INCLUDE_DIRECTORIES "${prefix}/include/kaiso/engines")
    set_property(TARGET ${target} PROPERTY INTERFACE_LINK_LIBRARIES "${prefix}/lib/kaiso/${imported_ENGINE}")
  endif()
endfunction()

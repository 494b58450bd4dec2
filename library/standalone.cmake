# One library that holds the parts of the storage library which need no particular RocksDB.

set_target_properties(kaiso_tiers PROPERTIES UNITY_BUILD_MODE GROUP INSTALL_RPATH_USE_LINK_PATH ON)
set_source_files_properties(${sources} PROPERTIES UNITY_GROUP library)

function(add_part group)
  list(TRANSFORM ARGN PREPEND ${storage}/src/)
  file(GLOB files CONFIGURE_DEPENDS ${ARGN})
  list(FILTER files EXCLUDE REGEX "/(catalogue|markers|membership|model_file_system)\\.cc$")
  target_sources(kaiso_tiers PRIVATE ${files})
  set_source_files_properties(${files} PROPERTIES UNITY_GROUP ${group})
endfunction()

# A part is compiled as one file, so its sources need different private names. A later part takes a source from an earlier.
add_part(devices base/*.cc driver/*.cc model/*.cc profile/*.cc)
add_part(tiers tier/*.cc fs/folder*.cc fs/log_tail.cc fs/placed_writer.cc fs/read_ahead.cc fs/readers.cc)
add_part(moves plan/*.cc move/*.cc)
add_part(tuning tune/*.cc tier/heat_record.cc)

# It is loaded into programs whose C++ library may be older, so it brings its own, and shows none of it.
target_compile_options(kaiso_tiers PRIVATE -fno-semantic-interposition)
target_link_options(kaiso_tiers PRIVATE -static-libstdc++ -Wl,--no-undefined
  -Wl,--version-script=${PROJECT_SOURCE_DIR}/exports.map)
target_link_libraries(kaiso_tiers PRIVATE ${pmem_LIBRARY} ${uring_LIBRARY} ${xxhash_LIBRARY} ${CMAKE_DL_LIBS})
install(TARGETS kaiso_tiers)
install(FILES include/kaiso/tiers.h DESTINATION include/kaiso)

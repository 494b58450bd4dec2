# All that is built on the agent's storage library, with Kaiso's own RocksDB and LevelDB.

set(KAISO_CLANG_TIDY "clang-tidy" CACHE STRING "The program that the tidy target runs")

add_compile_options(-Werror)
target_compile_options(kaiso_tiers PRIVATE -Werror)
target_link_libraries(kaiso_tiers PUBLIC ${KAISO_STORAGE_LIBRARY})

find_library(leveldb_LIBRARY leveldb REQUIRED)
add_library(kaiso_leveldb SHARED leveldb-env/tiered_env.cc)
set_target_properties(kaiso_leveldb PROPERTIES ${versioned})
# LevelDB is built without type information.
target_compile_options(kaiso_leveldb PRIVATE -O2 -fno-rtti)
target_include_directories(kaiso_leveldb PUBLIC leveldb-env)
target_link_libraries(kaiso_leveldb PUBLIC kaiso_tiers ${leveldb_LIBRARY})

add_executable(kaiso-rocksdb tool/main.cc)
target_link_libraries(kaiso-rocksdb PRIVATE kaiso_tiers)

add_executable(kaiso-leveldb-load load/main.cc)
target_compile_options(kaiso-leveldb-load PRIVATE -O2)
target_include_directories(kaiso-leveldb-load PRIVATE ../client-libs/cpp/load)
target_link_libraries(kaiso-leveldb-load PRIVATE kaiso_leveldb)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(KaisoTiersConfigVersion.cmake COMPATIBILITY AnyNewerVersion)

find_package(GTest REQUIRED)
file(GLOB tests CONFIGURE_DEPENDS test/*.cc)
add_library(faults OBJECT ${storage}/test/fault/disk_image.cc ${storage}/test/fault/fault_system.cc)
target_include_directories(faults PUBLIC ${storage}/test)
add_executable(library_test ${tests})
target_link_libraries(library_test PRIVATE faults kaiso_leveldb GTest::gmock GTest::gtest_main)
set_source_files_properties(test/system_env.cc PROPERTIES COMPILE_OPTIONS -fno-rtti)
target_compile_definitions(library_test PRIVATE KAISO_ROCKSDB_TOOL="$<TARGET_FILE:kaiso-rocksdb>")
add_dependencies(library_test kaiso-rocksdb)

include(../tools/tidy.cmake)
list(APPEND KAISO_CLANG_TIDY --config-file=${PROJECT_SOURCE_DIR}/.clang-tidy)
foreach(target kaiso_tiers kaiso_leveldb kaiso-rocksdb kaiso-leveldb-load library_test)
  list(APPEND unities ${PROJECT_BINARY_DIR}/CMakeFiles/${target}.dir/Unity/unity_0_cxx.cxx)
endforeach()
file(GLOB_RECURSE own CONFIGURE_DEPENDS *.h *.cc)
add_tidy_target(SOURCES ${unities} ${PROJECT_SOURCE_DIR}/test/system_env.cc HEADERS ${own})

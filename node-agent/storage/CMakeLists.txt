cmake_minimum_required(VERSION 3.25)
project(kaiso_storage CXX)

set(KAISO_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
set(KAISO_CLANG_TIDY "clang-tidy" CACHE STRING "The program that the tidy target runs")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# NDEBUG must match RocksDB's build, because its headers depend on it.
add_compile_definitions(NDEBUG)
add_compile_options(-g1 -Wall -Wextra -Wshadow -Werror -Wno-missing-field-initializers)
# An RPATH, unlike a RUNPATH, also serves the libraries that libpmem needs.
add_link_options(-Wl,--allow-shlib-undefined -Wl,--disable-new-dtags)
if(KAISO_SANITIZE)
  add_compile_options(-fsanitize=${KAISO_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${KAISO_SANITIZE})
endif()

find_package(Threads REQUIRED)
find_package(nlohmann_json REQUIRED)
find_path(ROCKSDB_INCLUDE rocksdb/db.h REQUIRED)
find_path(PMEM_INCLUDE libpmem.h REQUIRED)
foreach(name rocksdb pmem uring xxhash)
  find_library(${name}_LIBRARY ${name} REQUIRED)
  list(APPEND libraries ${${name}_LIBRARY})
endforeach()

# Most sources need these, and parsing them is much of a build. clang-tidy runs without, so a missing #include still fails.
set(common_headers <algorithm> <atomic> <chrono> <filesystem> <format> <functional> <map> <memory> <mutex> <thread>
  <rocksdb/db.h> <rocksdb/file_system.h>)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cc)
add_library(kaiso_storage SHARED ${sources})
if(KAISO_SANITIZE)
  # Unoptimised, a device model cannot keep its pace with 64 callers.
  set_source_files_properties(src/model/channel.cc src/model/presets.cc
    PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)
else()
  target_compile_options(kaiso_storage PRIVATE -O2 -fno-semantic-interposition)
endif()
target_precompile_headers(kaiso_storage PRIVATE ${common_headers})
target_include_directories(kaiso_storage PUBLIC include src)
target_include_directories(kaiso_storage SYSTEM PUBLIC ${ROCKSDB_INCLUDE} ${PMEM_INCLUDE})
target_link_libraries(kaiso_storage PUBLIC ${libraries} nlohmann_json::nlohmann_json Threads::Threads)

file(GLOB_RECURSE tests CONFIGURE_DEPENDS test/*.cc)
if(tests)
  set(faults ${tests})
  list(FILTER faults INCLUDE REGEX "/test/fault/(disk_image|fault_system)\\.cc$")
  add_library(fault_system OBJECT ${faults})
  set_target_properties(fault_system PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_include_directories(fault_system PUBLIC test)
  target_link_libraries(fault_system PUBLIC kaiso_storage)

  # Preloaded into an agent by tests of real processes.
  set(preload ${PROJECT_SOURCE_DIR}/test/fault/preload.cc)
  add_library(kaiso_faults SHARED ${preload})
  target_link_libraries(kaiso_faults PRIVATE fault_system)

  find_package(GTest REQUIRED)
  include(GoogleTest)
  enable_testing()
  set(cases ${tests})
  list(REMOVE_ITEM cases ${faults} ${preload})
  add_executable(storage_test ${cases})
  target_precompile_headers(storage_test PRIVATE ${common_headers} <gmock/gmock.h>)
  target_link_libraries(storage_test PRIVATE fault_system GTest::gmock GTest::gtest_main)
  gtest_discover_tests(storage_test DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 1800)
endif()

include(../../tools/tidy.cmake)
file(GLOB_RECURSE headers CONFIGURE_DEPENDS include/*.h src/*.h test/*.h)
add_tidy_target(SOURCES ${sources} ${tests} HEADERS ${headers})

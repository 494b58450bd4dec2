# What only the SDK's own developers build: tests, the programs that tests and benchmarks drive, and lint.

set(KAISO_CLANG_TIDY "clang-tidy" CACHE STRING "The program that the tidy target runs")
set(KAISO_DRIVER_FOLDER ${PROJECT_BINARY_DIR} CACHE PATH "Where the conformance driver goes")

find_package(GTest REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(opentelemetry-cpp CONFIG REQUIRED COMPONENTS sdk exporters_otlp_grpc)

file(GLOB tests CONFIGURE_DEPENDS test/*_test.cc)
add_executable(sdk_test ${tests})
target_include_directories(sdk_test PRIVATE .)
target_link_libraries(sdk_test PRIVATE objects messages GTest::gtest_main)

add_executable(cpp-driver test/driver.cc test/exporters.cc)
target_link_libraries(cpp-driver PRIVATE Kaiso::kaiso nlohmann_json::nlohmann_json absl::strings
  opentelemetry-cpp::trace opentelemetry-cpp::metrics
  opentelemetry-cpp::otlp_grpc_exporter opentelemetry-cpp::otlp_grpc_metrics_exporter)
set_target_properties(cpp-driver PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${KAISO_DRIVER_FOLDER})

add_executable(kaiso-sdk-load load/main.cc)
target_link_libraries(kaiso-sdk-load PRIVATE Kaiso::kaiso)

# The tests build the example against the installed package. This one is for lint.
add_executable(example EXCLUDE_FROM_ALL example/main.cc)
target_link_libraries(example PRIVATE Kaiso::kaiso)

# GCC sees an empty optional inside a variant as uninitialized.
set_source_files_properties(src/route_cache.cc PROPERTIES COMPILE_OPTIONS -Wno-maybe-uninitialized)
target_compile_options(sdk_test PRIVATE -O0)
target_compile_options(cpp-driver PRIVATE -O0)
foreach(target objects sdk_test cpp-driver kaiso-sdk-load example)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wshadow -Werror -Wno-missing-field-initializers)
  set_target_properties(${target} PROPERTIES EXPORT_COMPILE_COMMANDS ON)
endforeach()

include(${PROJECT_SOURCE_DIR}/../../tools/tidy.cmake)
file(GLOB programs CONFIGURE_DEPENDS example/*.cc load/*.cc test/*.cc)
file(GLOB_RECURSE headers CONFIGURE_DEPENDS include/*.h src/*.h test/*.h)
add_tidy_target(SOURCES ${sources} ${programs} HEADERS ${headers} ${proto_headers})

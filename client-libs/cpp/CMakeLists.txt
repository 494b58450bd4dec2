cmake_minimum_required(VERSION 3.25)
project(Kaiso VERSION 0.1.0 LANGUAGES CXX)

option(KAISO_DEVELOP "Also build the tests, the conformance driver and the load program, with warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_STANDARD 20)

find_package(Threads REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(Protobuf CONFIG REQUIRED)
find_package(gRPC CONFIG REQUIRED)
find_package(opentelemetry-cpp CONFIG REQUIRED COMPONENTS api)
find_path(XXHASH_INCLUDE xxhash.h REQUIRED)

get_filename_component(proto_root ../../proto ABSOLUTE)
set(generated ${PROJECT_BINARY_DIR}/generated)
foreach(name error routes kv)
  list(APPEND protos ${proto_root}/kaiso/v1/${name}.proto)
  list(APPEND proto_sources ${generated}/kaiso/v1/${name}.pb.cc)
  list(APPEND proto_headers ${generated}/kaiso/v1/${name}.pb.h)
endforeach()
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${proto_sources} ${proto_headers}
  COMMAND protobuf::protoc -I ${proto_root} --cpp_out ${generated} ${protos}
  DEPENDS ${protos}
  VERBATIM)
add_library(messages OBJECT ${proto_sources})
target_compile_options(messages PRIVATE -O1)
target_include_directories(messages SYSTEM PUBLIC ${generated})
target_link_libraries(messages PUBLIC protobuf::libprotobuf)

file(GLOB sources CONFIGURE_DEPENDS src/*.cc)
add_library(objects OBJECT ${sources})
target_include_directories(objects PUBLIC include)
target_include_directories(objects SYSTEM PRIVATE ${XXHASH_INCLUDE})
target_link_libraries(objects PRIVATE messages gRPC::grpc++ opentelemetry-cpp::api OpenSSL::Crypto Threads::Threads)

# A shared library, so that a program needs neither gRPC's headers nor its build settings.
add_library(kaiso SHARED)
add_library(Kaiso::kaiso ALIAS kaiso)
target_link_libraries(kaiso PRIVATE $<BUILD_INTERFACE:objects> $<BUILD_INTERFACE:messages>)
target_include_directories(kaiso INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(kaiso PUBLIC cxx_std_20)
set_target_properties(kaiso PROPERTIES
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  INSTALL_RPATH_USE_LINK_PATH ON)

# A gRPC outside the system's folders may come with a newer C++ library. Programs then load that one, whichever
# compiler built them.
get_target_property(grpc_library gRPC::grpc++ LOCATION)
get_filename_component(grpc_folder ${grpc_library} DIRECTORY)
if(NOT grpc_folder IN_LIST CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES)
  target_link_options(kaiso INTERFACE "LINKER:-rpath,${grpc_folder},-rpath-link,${grpc_folder},--allow-shlib-undefined")
endif()

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Kaiso)
install(TARGETS kaiso EXPORT Kaiso INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/ TYPE INCLUDE)
install(EXPORT Kaiso NAMESPACE Kaiso:: FILE KaisoConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(KaisoConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/KaisoConfigVersion.cmake DESTINATION ${package_folder})

if(KAISO_DEVELOP)
  include(develop.cmake)
endif()

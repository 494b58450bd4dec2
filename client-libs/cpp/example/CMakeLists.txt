cmake_minimum_required(VERSION 3.25)
project(greetings CXX)

find_package(Kaiso 0.1 REQUIRED)
add_executable(greetings main.cc)
target_link_libraries(greetings PRIVATE Kaiso::kaiso)

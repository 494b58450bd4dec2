cmake_minimum_required(VERSION 3.25)
project(visits CXX)

find_package(KaisoTiers 0.1 REQUIRED)
add_executable(visits main.cc)
target_link_libraries(visits PRIVATE Kaiso::tiers)

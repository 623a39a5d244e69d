# A user's project that holds corun's sources. HOW is fetch or subdirectory.
cmake_minimum_required(VERSION 4.4)
project(vendoring C)

if(HOW STREQUAL fetch)
  include(FetchContent)
  FetchContent_Declare(corun SOURCE_DIR "${SOURCES}")
  FetchContent_MakeAvailable(corun)
else()
  add_subdirectory("${SOURCES}" corun)
endif()

foreach(library corun static threads)
  add_executable(with-${library} ../package/consumer/main.c)
  target_link_libraries(with-${library} corun::${library})
endforeach()

# FetchContent and add_subdirectory give the targets that find_package(corun) does. The Makefile
# builds them, so this file lists no sources.
cmake_minimum_required(VERSION 4.4)
project(corun C)

include(ProcessorCount)
ProcessorCount(jobs)
find_program(CORUN_MAKE NAMES gmake make DOC "GNU make")
if(NOT CORUN_MAKE)
  message(FATAL_ERROR "corun needs GNU make")
endif()
set(CORUN_CFLAGS "-O2 -g" CACHE STRING "The flags with which corun is compiled")

set(compiler "'${CMAKE_C_COMPILER}' ${CMAKE_C_COMPILER_ARG1}")
if(CMAKE_C_COMPILER_TARGET AND CMAKE_C_COMPILE_OPTIONS_TARGET)
  string(APPEND compiler " ${CMAKE_C_COMPILE_OPTIONS_TARGET}${CMAKE_C_COMPILER_TARGET}")
endif()
if(CMAKE_SYSROOT)
  string(APPEND compiler " '--sysroot=${CMAKE_SYSROOT}'")
endif()

# make cannot name a path that has a space, so it runs in a folder of links to the sources. It does
# not notice new settings, so each set of them gets its own folder.
string(MD5 settings "${compiler} ${CORUN_CFLAGS} ${PROJECT_SOURCE_DIR}")
string(SUBSTRING ${settings} 0 8 settings)
set(tree "${PROJECT_BINARY_DIR}/${settings}")
set(prefix "${tree}/build")
file(MAKE_DIRECTORY "${tree}")
file(GLOB top_files CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}" co*.*)
foreach(name Makefile hook launcher runtime tools ${top_files})
  file(CREATE_LINK "${PROJECT_SOURCE_DIR}/${name}" "${tree}/${name}" SYMBOLIC)
endforeach()
set(make "${CMAKE_COMMAND}" -E env --unset=MAKEFLAGS "${CORUN_MAKE}" -s -C "${tree}" -j${jobs}
  BUILD=build "CC=${compiler}" "CFLAGS=${CORUN_CFLAGS}" "AR='${CMAKE_AR}'")

# The build folder gets an installation's headers and package file, and then serves as one.
execute_process(COMMAND ${make} vendored RESULT_VARIABLE failed)
if(failed)
  message(FATAL_ERROR "corun cannot be built here")
endif()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS co_routine.h
  tools/packaging/packaging.mk tools/packaging/corun-config.cmake.in)
include("${prefix}/lib/cmake/corun/corun-config.cmake")

get_target_property(shared corun::corun IMPORTED_LOCATION)
get_target_property(static corun::static IMPORTED_LOCATION)
get_target_property(threads corun::threads IMPORTED_LOCATION)
add_custom_target(corun-build-libraries COMMAND ${make} libs
  BYPRODUCTS "${shared}" "${static}" VERBATIM)
add_custom_target(corun-build-threads COMMAND ${make} build/lib/libcorun-threads.so
  BYPRODUCTS "${threads}" VERBATIM)
add_dependencies(corun-build-threads corun-build-libraries)
add_dependencies(corun::corun corun-build-libraries)
add_dependencies(corun::static corun-build-libraries)
add_dependencies(corun::threads corun-build-threads)
set_target_properties(corun::corun corun::static corun::threads PROPERTIES IMPORTED_GLOBAL TRUE)

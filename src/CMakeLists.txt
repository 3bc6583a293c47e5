file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c *.S)

add_library(tallyho_objects OBJECT ${sources})
set_target_properties(tallyho_objects PROPERTIES
  POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
target_include_directories(tallyho_objects PRIVATE . ../include)
target_link_libraries(tallyho_objects PRIVATE PkgConfig::JANSSON)

add_library(tallyho SHARED $<TARGET_OBJECTS:tallyho_objects>)
add_library(tallyho_static STATIC $<TARGET_OBJECTS:tallyho_objects>)
foreach(library tallyho tallyho_static)
  target_include_directories(${library} PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${library} PRIVATE PkgConfig::JANSSON Threads::Threads ${CMAKE_DL_LIBS} m)
endforeach()

# The library with its private headers, for the command-line tool and the tests.
add_library(tallyho_internal INTERFACE)
target_include_directories(tallyho_internal INTERFACE .)
target_link_libraries(tallyho_internal INTERFACE tallyho_static PkgConfig::JANSSON m)

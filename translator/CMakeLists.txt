# The engine runs inside measured programs, with no C library. It is built as a shared object that is
# never installed: the host code carries its bytes, and links it with Zydis at run time.

tallyho_find(zydis Zydis/Zydis.h Zydis)
if(TARGET tallyho::zydis)
  file(STRINGS "${TALLYHO_ZYDIS_INCLUDE_DIR}/Zydis/Zydis.h" is_zydis_4
       REGEX "define ZYDIS_VERSION .*0x0004")
endif()

if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64 AND is_zydis_4)
  file(GLOB sources CONFIGURE_DEPENDS core/*.c models/*.c pmu/*.c x86/*.c x86/*.S)
  add_library(tallyho_engine MODULE ${sources})
  set_target_properties(tallyho_engine PROPERTIES
    PREFIX "" OUTPUT_NAME engine C_VISIBILITY_PRESET hidden INTERPROCEDURAL_OPTIMIZATION OFF
    LIBRARY_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  target_include_directories(tallyho_engine PRIVATE .)
  # Whatever CFLAGS say: it saves only the SSE registers, and can call nothing outside itself.
  target_compile_options(tallyho_engine PRIVATE
    "$<$<COMPILE_LANGUAGE:C>:-O2;-ffreestanding;-mno-avx;-fno-sanitize=all;-fno-lto;-U_FORTIFY_SOURCE>"
    "$<$<COMPILE_LANGUAGE:C>:-fno-stack-protector;-fno-strict-aliasing;-fno-profile-arcs;-g0>")
  target_link_options(tallyho_engine PRIVATE
    -nostdlib -fno-sanitize=all LINKER:-Bsymbolic LINKER:--no-undefined LINKER:--strip-debug
    LINKER:--build-id=sha1)
  target_link_libraries(tallyho_engine PRIVATE tallyho::zydis)

  file(GLOB sources CONFIGURE_DEPENDS host/*.c)
  list(FILTER sources EXCLUDE REGEX "/absent\\.c$")
  add_library(tallyho_translator OBJECT ${sources})
  add_dependencies(tallyho_translator tallyho_engine)
  set(engine_file "${CMAKE_CURRENT_BINARY_DIR}/engine.so")
  tallyho_runtime_names(zydis names)
  set_source_files_properties(host/image.c PROPERTIES OBJECT_DEPENDS "${engine_file}"
    COMPILE_OPTIONS -fno-lto COMPILE_DEFINITIONS "TR_ENGINE_FILE=\"${engine_file}\";${names}")
else()
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    message(WARNING "Zydis 4 was not found, so there will be no counts without a PMU. "
                    "Install libzydis-dev or zydis-devel.")
  endif()
  add_library(tallyho_translator OBJECT host/absent.c)
endif()

set_target_properties(tallyho_translator PROPERTIES
  POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
target_include_directories(tallyho_translator PRIVATE . ../src)

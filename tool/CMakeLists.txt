# ---- The parts that tests link too. No public call reaches them, so they are in neither library.

file(GLOB sources CONFIGURE_DEPENDS baseline/*.c bench/*.c diff/*.c json/*.c merge/*.c pmu/*.c
     profile/*.c python/*.c setup/*.c symbols/*.c why/*.c)
add_library(tallyho_tool STATIC ${sources})
target_include_directories(tallyho_tool PRIVATE . ../src ../translator)
target_include_directories(tallyho_tool SYSTEM PRIVATE
  "${TALLYHO_DW_INCLUDE_DIR}" "${TALLYHO_IBERTY_INCLUDE_DIR}" "${TALLYHO_ZLIB_INCLUDE_DIR}")
target_link_libraries(tallyho_tool PRIVATE tallyho::static tallyho::yajl tallyho::iberty)

# Binding a symbol late would page the loader in, and the launcher's size is the least max-rss.
set_source_files_properties(bench/launcher.c PROPERTIES COMPILE_OPTIONS "-fno-plt;-fno-lto")

# The disassembler is optional, and is loaded by the name of its ABI.
if(TARGET tallyho_engine)
  set(disassembler ZYDIS)
elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  tallyho_find(capstone capstone/capstone.h capstone)
  if(TARGET tallyho::capstone)
    set(disassembler CAPSTONE)
  endif()
endif()
if(disassembler)
  tallyho_runtime_names(${disassembler} names)
  set_source_files_properties(symbols/assembly.c PROPERTIES COMPILE_DEFINITIONS "${names}")
  target_include_directories(tallyho_tool SYSTEM PRIVATE
    "${TALLYHO_${disassembler}_INCLUDE_DIR}")
endif()

# Those parts and the library, with their private headers.
add_library(tallyho_internal INTERFACE)
target_include_directories(tallyho_internal INTERFACE . ../src ../translator)
target_include_directories(tallyho_internal SYSTEM INTERFACE "${TALLYHO_PFM_INCLUDE_DIR}")
target_link_libraries(tallyho_internal INTERFACE tallyho_tool tallyho::static)

# ---- The command

file(GLOB sources CONFIGURE_DEPENDS cli/*.c page/*.c)

# The static library gives the tool the private functions, and one file fewer to load at start-up.
add_executable(tallyho_cli ${sources})
target_link_libraries(tallyho_cli PRIVATE tallyho_internal)
set_target_properties(tallyho_cli PROPERTIES
  OUTPUT_NAME tallyho RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
install(TARGETS tallyho_cli)
add_dependencies(tallyho_cli tallyho_papi) # for `tallyho papi`

# Under this name it is `tallyho callgrind`.
set(valgrind_link "${PROJECT_BINARY_DIR}/bin/tallyho-valgrind")
add_custom_command(TARGET tallyho_cli POST_BUILD BYPRODUCTS "${valgrind_link}" VERBATIM
  COMMAND "${CMAKE_COMMAND}" -E create_symlink tallyho "${valgrind_link}")
install(FILES "${valgrind_link}" TYPE BIN)

if(TALLYHO_SANITIZE)
  set_source_files_properties(cli/allocator.c PROPERTIES COMPILE_DEFINITIONS TALLYHO_SANITIZED=1)
endif()

# The tool finds the modules from where it lies, so that the prefix can be moved.
file(RELATIVE_PATH folder "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}/tallyho")
target_compile_definitions(tallyho_cli PRIVATE "TALLYHO_MODULE_FOLDER=\"${folder}\"")

# The HTML page's assets become one file, whose bytes the tool carries.
file(GLOB assets CONFIGURE_DEPENDS page/assets/*.html page/assets/*.css page/assets/*.js)
set(template "${CMAKE_CURRENT_BINARY_DIR}/page.html")
set(bundle "${CMAKE_CURRENT_SOURCE_DIR}/page/bundle.cmake")
add_custom_command(OUTPUT "${template}" DEPENDS "${bundle}" ${assets} VERBATIM
  COMMAND "${CMAKE_COMMAND}" "-DOUTPUT=${template}" -P "${bundle}")
target_sources(tallyho_cli PRIVATE "${template}")
set_source_files_properties(page/page.c PROPERTIES OBJECT_DEPENDS "${template}"
  COMPILE_OPTIONS -fno-lto COMPILE_DEFINITIONS "PAGE_TEMPLATE_FILE=\"${template}\"")

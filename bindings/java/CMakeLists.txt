# The jar, and the agent that the tool puts into a JVM. Both lie in lib/tallyho/java.

if(TALLYHO_SANITIZE OR CMAKE_CROSSCOMPILING)
  message(STATUS "Java is not built: no JVM here could load this build's libraries")
  return()
endif()

find_program(TALLYHO_JAVAC javac HINTS ENV JAVA_HOME PATH_SUFFIXES bin)
if(TALLYHO_JAVAC)
  get_filename_component(jdk "${TALLYHO_JAVAC}" REALPATH)
  get_filename_component(jdk "${jdk}/../.." ABSOLUTE)
  if(EXISTS "${jdk}/release")
    file(STRINGS "${jdk}/release" jdk_version REGEX "^JAVA_VERSION=")
    string(REGEX MATCH "[0-9]+" jdk_version "${jdk_version}")
  endif()
endif()
if(NOT jdk_version GREATER_EQUAL 11 OR NOT EXISTS "${jdk}/include/jvmti.h")
  message(STATUS "Java is not built: it needs a JDK, version 11 or later, on PATH or in JAVA_HOME")
  return()
endif()

set(output "${PROJECT_BINARY_DIR}/lib/tallyho/java")
set(work "${CMAKE_CURRENT_BINARY_DIR}")
set(jar "${output}/tallyho.jar")

# The compiler is a short-lived JVM, which is quicker without its own optimiser.
set(javac "${TALLYHO_JAVAC}" -J-XX:TieredStopAtLevel=1 -J-XX:+UseSerialGC --release 11
          -encoding UTF-8 -Xlint:all)
if(TALLYHO_STRICT)
  list(APPEND javac -Werror)
endif()

# A library that is loaded late has under 2 KiB of quick thread-local storage to share with all
# others, and puts all of its own there or none. The error's text is most of ours, so it lies apart.
add_library(tallyho-errors SHARED ../../src/base/error.c)
target_include_directories(tallyho-errors PRIVATE ../../src ../../include)
target_link_options(tallyho-errors PRIVATE LINKER:--default-symver)
set_target_properties(tallyho-errors PROPERTIES
  OUTPUT_NAME tallyho-errors-${PROJECT_VERSION} LIBRARY_OUTPUT_DIRECTORY "${output}")

function(tallyho_add_jvm_library name)
  add_library(${name} SHARED ${ARGN})
  target_include_directories(${name} PRIVATE ../../src ../../translator)
  target_include_directories(${name} SYSTEM PRIVATE "${jdk}/include" "${jdk}/include/linux")
  target_link_libraries(${name} PRIVATE tallyho-errors tallyho::static)
  set_target_properties(${name} PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN")
  target_link_options(${name} PRIVATE
    "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map"
    LINKER:-z,nodelete LINKER:-z,now LINKER:-z,relro LINKER:-z,defs LINKER:--gc-sections)
endfunction()

# ---- The agent

set(program_class "${work}/agent/tallyho/agent/Program.class")
add_custom_command(OUTPUT "${program_class}" DEPENDS agent/Program.java VERBATIM
  COMMAND ${javac} -d "${work}/agent" "${CMAKE_CURRENT_SOURCE_DIR}/agent/Program.java")
set_source_files_properties(agent/runs.c PROPERTIES OBJECT_DEPENDS "${program_class}"
  COMPILE_DEFINITIONS "PROGRAM_CLASS_FILE=\"${program_class}\"")

file(GLOB sources CONFIGURE_DEPENDS agent/*.c)
tallyho_add_jvm_library(tallyho-agent ${sources})
set_target_properties(tallyho-agent PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${output}")
install(TARGETS tallyho-agent tallyho-errors
        LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}/tallyho/java")

# ---- The jar. Its native part needs only the C library.

string(REPLACE x86_64 amd64 platform "Linux-${CMAKE_SYSTEM_PROCESSOR}")
set(contents "${work}/jar")
set(native "${contents}/tallyho/native/${platform}")

file(GLOB sources CONFIGURE_DEPENDS jni/*.c)
tallyho_add_jvm_library(tallyho-jni ${sources})
target_link_options(tallyho-jni PRIVATE LINKER:--wrap=th_signal_thread_listen LINKER:--strip-debug)

add_library(tallyho-link MODULE link.c)
target_include_directories(tallyho-link SYSTEM PRIVATE "${jdk}/include" "${jdk}/include/linux")
target_link_libraries(tallyho-link PRIVATE -Wl,--no-as-needed tallyho-jni)

set_target_properties(tallyho-jni PROPERTIES OUTPUT_NAME tallyho-jni-${PROJECT_VERSION})
set_target_properties(tallyho-jni tallyho-link PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${native}"
  BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN")

set(names "libtallyho-link.so\nlibtallyho-jni-${PROJECT_VERSION}.so\n")
string(APPEND names "libtallyho-errors-${PROJECT_VERSION}.so\n")
configure_file(../../LICENSE "${contents}/META-INF/LICENSE" COPYONLY)
file(GENERATE OUTPUT "${native}/list" CONTENT "${names}")
file(GENERATE OUTPUT "${work}/manifest"
     CONTENT "Automatic-Module-Name: tallyho\nImplementation-Version: ${PROJECT_VERSION}\n")
configure_file(pom.xml.in "${output}/pom.xml" @ONLY)

file(GLOB sources CONFIGURE_DEPENDS src/tallyho/*.java)
add_custom_command(OUTPUT "${contents}/tallyho/Native.class" DEPENDS ${sources} VERBATIM
  COMMAND ${javac} -d "${contents}" ${sources})
add_custom_command(OUTPUT "${jar}" VERBATIM
  DEPENDS "${contents}/tallyho/Native.class" tallyho-jni tallyho-link
          "${native}/list" "${work}/manifest"
  COMMAND "${CMAKE_COMMAND}" -E copy $<TARGET_FILE:tallyho-errors> "${native}"
  COMMAND "${jdk}/bin/jar" --create --file "${jar}" --manifest "${work}/manifest"
          -C "${contents}" .)
install(FILES "${jar}" "${output}/pom.xml" DESTINATION "${CMAKE_INSTALL_LIBDIR}/tallyho/java")

# ---- Programs. The classes of FOLDER/*.java are in FOLDER of the build tree.

set(programs "")
function(tallyho_add_java_programs folder)
  file(GLOB sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/${folder}/*.java")
  string(MAKE_C_IDENTIFIER ${folder} stamp)
  add_custom_command(OUTPUT ${stamp}.done VERBATIM
    DEPENDS ${sources} "${contents}/tallyho/Native.class"
    COMMAND ${javac} -cp "${contents}" -d "${PROJECT_BINARY_DIR}/${folder}" ${sources}
    COMMAND "${CMAKE_COMMAND}" -E touch ${stamp}.done)
  set(programs ${programs} ${stamp}.done PARENT_SCOPE)
endfunction()

if(TALLYHO_EXAMPLES)
  tallyho_add_java_programs(examples)
endif()
if(TALLYHO_TESTS)
  tallyho_add_java_programs(tests/java)
  tallyho_add_program("${PROJECT_SOURCE_DIR}/tests/java/libexact.c")
  target_include_directories(${target} PRIVATE ../../tests)
  target_include_directories(${target} SYSTEM PRIVATE "${jdk}/include" "${jdk}/include/linux")
  list(APPEND programs ${target})
endif()
if(TALLYHO_BENCHMARKS)
  tallyho_add_java_programs(benchmarks/java)
  tallyho_add_program("${PROJECT_SOURCE_DIR}/benchmarks/java/libpeers.c" tallyho::tallyho)
  target_include_directories(${target} SYSTEM PRIVATE "${jdk}/include" "${jdk}/include/linux")
  target_compile_options(${target} PRIVATE -O2)
  list(APPEND programs ${target})
endif()

add_custom_target(tallyho_java ALL DEPENDS "${jar}" tallyho-agent ${programs})

# What `cmake --install` lays down. The packages find the prefix from where they lie, so it can be
# chosen at install time, and moved afterwards.

include(CMakePackageConfigHelpers)

set(generated "${PROJECT_BINARY_DIR}/objects/install")

install(TARGETS tallyho tallyho_static EXPORT tallyho
        INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(FILES include/tallyho.h bindings/fortran/tallyho.f90 TYPE INCLUDE)

set(doc_dir "${CMAKE_INSTALL_DATAROOTDIR}/doc/tallyho")
install(FILES LICENSE README.md DESTINATION "${doc_dir}")
install(DIRECTORY docs DESTINATION "${doc_dir}" PATTERN man EXCLUDE)

# ---- Completions

install(FILES completions/tallyho.bash RENAME tallyho
        DESTINATION "${CMAKE_INSTALL_DATADIR}/bash-completion/completions")
install(FILES completions/tallyho.zsh RENAME _tallyho
        DESTINATION "${CMAKE_INSTALL_DATADIR}/zsh/site-functions")
install(FILES completions/tallyho.fish
        DESTINATION "${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d")
# These two shells look for a file with the command's name.
install(FILES completions/tallyho.bash RENAME tallyho-valgrind
        DESTINATION "${CMAKE_INSTALL_DATADIR}/bash-completion/completions")
install(FILES completions/tallyho.fish RENAME tallyho-valgrind.fish
        DESTINATION "${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d")

# ---- CMake package

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/tallyho")
write_basic_package_version_file("${generated}/tallyho-config-version.cmake"
                                 COMPATIBILITY SameMajorVersion)
install(EXPORT tallyho NAMESPACE tallyho:: FILE tallyho-targets.cmake DESTINATION "${package_dir}")
install(FILES cmake/tallyho-config.cmake cmake/tallyho-fortran.cmake
              "${generated}/tallyho-config-version.cmake"
        DESTINATION "${package_dir}")

# ---- pkg-config

if(IS_ABSOLUTE "${CMAKE_INSTALL_LIBDIR}")
  set(pc_prefix "${CMAKE_INSTALL_PREFIX}")
else()
  string(REGEX REPLACE "[^/]+" .. up "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
  set(pc_prefix "\${pcfiledir}/${up}")
endif()
foreach(dir LIBDIR INCLUDEDIR)
  set(pc_${dir} "${CMAKE_INSTALL_${dir}}")
  if(NOT IS_ABSOLUTE "${pc_${dir}}")
    string(PREPEND pc_${dir} "\${prefix}/")
  endif()
endforeach()
configure_file(cmake/tallyho.pc.in "${generated}/tallyho.pc" @ONLY)
configure_file(bindings/papi/tallyho-papi.pc.in "${generated}/tallyho-papi.pc" @ONLY)
install(FILES "${generated}/tallyho.pc" "${generated}/tallyho-papi.pc"
        DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")

# ---- Manual pages

set(MANUAL_FOLDER "${generated}")
include(cmake/Manual.cmake)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS include/tallyho.h)
install(DIRECTORY "${generated}/man3" TYPE MAN)
file(WRITE "${generated}/tallyho-valgrind.1" ".so man1/tallyho.1\n")
install(FILES docs/man/tallyho.1 "${generated}/tallyho-valgrind.1"
        DESTINATION "${CMAKE_INSTALL_MANDIR}/man1")

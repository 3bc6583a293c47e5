# usage: cmake -DOUTPUT=FILE -P bundle.cmake
#
# Joins assets/ into one HTML file, which lacks only the result.
cmake_minimum_required(VERSION 3.16)
set(assets "${CMAKE_CURRENT_LIST_DIR}/assets")

function(join_files variable)
  set(all "")
  foreach(name IN LISTS ARGN)
    file(READ "${assets}/${name}" text)
    string(APPEND all "\n${text}")
  endforeach()
  string(REPLACE "\r" "" all "${all}") # a browser drops these before it takes the hash
  set(${variable} "${all}" PARENT_SCOPE)
endfunction()

# SHA-256 in base 64, as a Content-Security-Policy names a script. Three hex digits make two letters.
function(policy_hash variable text)
  set(letters "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/")
  string(SHA256 hex "${text}")
  set(hash "")
  foreach(at RANGE 0 63 3)
    string(SUBSTRING "${hex}00" ${at} 3 digits)
    foreach(part "0x${digits} >> 6" "0x${digits} & 63")
      math(EXPR index "${part}")
      string(SUBSTRING "${letters}" ${index} 1 letter)
      string(APPEND hash "${letter}")
    endforeach()
  endforeach()
  string(SUBSTRING "${hash}" 0 43 hash)
  set(${variable} "sha256-${hash}=" PARENT_SCOPE)
endfunction()

file(GLOB styles RELATIVE "${assets}" "${assets}/*.css")
join_files(STYLE ${styles})

# The modules become one, so no two may have a top-level name in common, and only main.js may run
# anything as it loads.
file(GLOB scripts RELATIVE "${assets}" "${assets}/*.js")
list(REMOVE_ITEM scripts main.js)
join_files(SCRIPT ${scripts} main.js)
string(REGEX REPLACE "\nimport [^;]*;" "" SCRIPT "${SCRIPT}")
string(REPLACE "\nexport " "\n" SCRIPT "${SCRIPT}")

policy_hash(STYLE_HASH "${STYLE}")
policy_hash(SCRIPT_HASH "${SCRIPT}")
file(READ "${assets}/page.html" page)
string(CONFIGURE "${page}" page @ONLY)
file(WRITE "${OUTPUT}" "${page}")

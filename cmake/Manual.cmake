# Makes the section 3 manual pages from the comments of the public header. To see them without a
# build: cmake -DMANUAL_FOLDER=FOLDER -P cmake/Manual.cmake
#
# - Each "/* ---- Title: summary ----" starts a page, which is named after its first function. Its
#   other functions and macros get a page that includes it.
# - A comment describes the declarations below it, up to an empty line, or the one that it follows.
# - In a comment, an empty line starts a paragraph, and lines indented by four are shown as they are.
# - The header's first comment is on every page. Macros whose names end in _ are on none.

cmake_policy(VERSION 3.16)

if(NOT MANUAL_FOLDER)
  message(FATAL_ERROR "Set MANUAL_FOLDER to the folder that is to hold man3/")
endif()

# Stand-ins for line breaks, and for the characters that would split or join CMake's lists.
string(ASCII 1 newline)
string(ASCII 2 semicolon)
string(ASCII 3 opening)
string(ASCII 4 closing)
string(ASCII 5 backslash)

function(manual_replace variable pattern replacement)
  string(REGEX REPLACE "${pattern}" "${replacement}" replaced "${${variable}}")
  set(${variable} "${replaced}" PARENT_SCOPE)
endfunction()

# Gives a list with one item for each comment, declaration, member and empty line.
function(manual_read_header result path)
  file(READ "${path}" text)
  string(REGEX REPLACE "\\\\\n" "" text "${text}")
  string(REPLACE "\\" "${backslash}" text "${text}")
  string(REPLACE ";" "${semicolon}" text "${text}")
  string(REPLACE "[" "${opening}" text "${text}")
  string(REPLACE "]" "${closing}" text "${text}")
  manual_replace(text "#else /. TALLYHO_DISABLE.*" "")
  manual_replace(text "TALLYHO_(HOT_)?API " "")
  manual_replace(text "[ \n]+[*]/" " */")
  manual_replace(text "\n +[*] ?" "${newline}")
  manual_replace(text ",\n      +" ", ")
  string(REPLACE "\n" ";" text "${text}")
  set(${result} "${text}" PARENT_SCOPE)
endfunction()

# Turns the text of a comment into roff. `paragraph` is the request that starts one.
function(manual_prose variable paragraph)
  string(REPLACE "${newline}" "\n" text "${${variable}}\n")
  manual_replace(text "\n([.'])" "\n${backslash}&\\1")
  manual_replace(text "`([^`]*)`" "${backslash}fI\\1${backslash}fR")
  manual_replace(text "\n\n((    [^\n]*\n)+)" "\n${paragraph}\n.nf\n\\1.fi\n")
  manual_replace(text "\n\n" "\n${paragraph}\n")
  set(${variable} "${text}" PARENT_SCOPE)
endfunction()

# Ends an entry of `body`: the declarations in `terms`, with `comment` below them.
macro(manual_end_entry)
  if(NOT terms STREQUAL "")
    list(JOIN terms "\n.TQ\n" terms)
    string(APPEND body ".TP 4\n${terms}\n")
    if(NOT comment STREQUAL "")
      manual_prose(comment .IP)
      string(APPEND body "${comment}")
    endif()
    set(terms "")
    set(comment "")
  endif()
endmacro()

# Writes the page that `names`, `summary`, `synopsis`, `body` and `conventions` describe.
function(manual_write_page)
  list(GET names 0 page)
  string(TOUPPER "${page}" title)
  list(JOIN names ", " listed)
  string(CONCAT text ".TH ${title} 3 ${date} tallyho\n.nh\n.ad l\n"
         ".SH NAME\n${listed} \\- ${summary}\n.SH SYNOPSIS\n.B #include <tallyho.h>\n${synopsis}"
         ".SH DESCRIPTION\n${body}.SH NOTES\n${conventions}"
         ".SH SEE ALSO\n.BR tallyho (1),\n.BR tallyho_error (3)\n")
  string(REPLACE "${semicolon}" ";" text "${text}")
  string(REPLACE "${opening}" "[" text "${text}")
  string(REPLACE "${closing}" "]" text "${text}")
  string(REPLACE "${backslash}" "\\" text "${text}")
  foreach(name IN LISTS names)
    file(WRITE "${MANUAL_FOLDER}/${name}.3" ".so man3/${page}.3\n")
  endforeach()
  file(WRITE "${MANUAL_FOLDER}/${page}.3" "${text}")
endfunction()

# Adds `code` to `terms`. A function, or a macro like one, also joins `names` and `synopsis`.
macro(manual_add_term)
  set(name "")
  if(NOT code MATCHES "^typedef" AND code MATCHES "((tallyho|TALLYHO)_[A-Za-z_]+)[(]")
    set(name "${CMAKE_MATCH_1}")
  endif()
  if(name MATCHES "_$")
    set(comment "")
  elseif(name STREQUAL "" OR NOT name IN_LIST names)
    list(APPEND terms "${backslash}fB${code}${backslash}fR")
    if(name)
      list(APPEND names ${name})
      string(APPEND synopsis ".HP 4\n${code}\n")
    endif()
  endif()
endmacro()

function(manual_write_pages header)
  foreach(variable names terms comment summary conventions)
    set(${variable} "")
  endforeach()
  # The date follows SOURCE_DATE_EPOCH.
  string(TIMESTAMP date "%Y-%m-%d" UTC)
  manual_read_header(lines "${header}")
  list(POP_FRONT lines conventions)
  manual_replace(conventions "^/[*][^${newline}]*${newline}+(.*) [*]/$" "\\1")
  manual_prose(conventions .PP)
  foreach(line IN LISTS lines)
    string(REPLACE "${backslash}" "${backslash}e" line "${line}")
    if(line MATCHES "^/[*] ---- [^:]+: ([^${newline}]+) -+${newline}(.*) [*]/$")
      if(names)
        manual_write_page()
      endif()
      set(summary "${CMAKE_MATCH_1}")
      set(body "${CMAKE_MATCH_2}")
      manual_prose(body .PP)
      set(names "")
      set(synopsis "")
    elseif(summary STREQUAL "" OR line MATCHES "^#(if|else|endif)")
      continue()
    elseif(line STREQUAL "")
      manual_end_entry()
    elseif(line MATCHES "^ */[*] (.*) [*]/$")
      set(text "${CMAKE_MATCH_1}")
      manual_end_entry()
      set(comment "${text}")
    elseif(line MATCHES "^typedef (.*) {$")
      set(terms "${backslash}fB${CMAKE_MATCH_1}${backslash}fR")
      manual_end_entry()
      string(APPEND body ".RS 4\n")
    elseif(line MATCHES "^}")
      string(APPEND body ".RE\n")
    elseif(line MATCHES "^    ([^/]*[^ /,]),? *(/[*] (.*) [*]/)?$") # a member
      string(APPEND comment "${CMAKE_MATCH_3}")
      set(terms "${backslash}fB${CMAKE_MATCH_1}${backslash}fR")
      manual_end_entry()
    else()
      string(REGEX REPLACE "^#define (TALLYHO_[A-Z_]+[(][^)]*[)]).*" "\\1" code "${line}")
      manual_add_term()
    endif()
  endforeach()
  manual_write_page()
endfunction()

file(REMOVE_RECURSE "${MANUAL_FOLDER}/man3")
string(APPEND MANUAL_FOLDER /man3)
manual_write_pages("${CMAKE_CURRENT_LIST_DIR}/../include/tallyho.h")

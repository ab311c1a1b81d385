# Defines PostgreSQL::server and PostgreSQL::libpq from the installation that PG_CONFIG describes.
# Only its directories are used: the compiler and flags it names may not exist on this machine.

include(CheckIncludeFileCXX)

find_program(PG_CONFIG pg_config REQUIRED)
foreach(item bindir sharedir libdir pkglibdir includedir includedir-server version)
  string(MAKE_C_IDENTIFIER "PG_${item}" variable)
  string(TOUPPER ${variable} variable)
  execute_process(COMMAND ${PG_CONFIG} --${item} OUTPUT_VARIABLE ${variable} OUTPUT_STRIP_TRAILING_WHITESPACE
                  COMMAND_ERROR_IS_FATAL ANY)
endforeach()

string(REGEX MATCH "[0-9]+" PG_MAJOR "${PG_VERSION}")
if(PG_MAJOR LESS 15 OR PG_MAJOR GREATER 18)
  message(FATAL_ERROR "${PG_CONFIG} is ${PG_VERSION}, but Spindle needs 15 to 18. Set PG_CONFIG to one of those.")
endif()

add_library(PostgreSQL::server INTERFACE IMPORTED)
target_include_directories(PostgreSQL::server SYSTEM INTERFACE ${PG_INCLUDEDIR_SERVER})
# PostgreSQL's inline functions and macros assume both.
target_compile_options(PostgreSQL::server INTERFACE -fno-strict-aliasing -fwrapv)

# A PostgreSQL configured against an old glibc includes xlocale.h, which has since been folded into locale.h.
check_include_file_cxx(xlocale.h HAVE_XLOCALE_H)
if(NOT HAVE_XLOCALE_H)
  file(CONFIGURE OUTPUT compat/xlocale.h CONTENT "#include <locale.h>\n")
  target_include_directories(PostgreSQL::server SYSTEM INTERFACE ${PROJECT_BINARY_DIR}/compat)
endif()

find_library(libpq pq HINTS ${PG_LIBDIR} NO_CACHE REQUIRED)
add_library(PostgreSQL::libpq INTERFACE IMPORTED)
target_include_directories(PostgreSQL::libpq SYSTEM INTERFACE ${PG_INCLUDEDIR})
target_link_libraries(PostgreSQL::libpq INTERFACE ${libpq})

# Targets take their sources from folders, so adding a file needs no change to the build.

# Compiles every .cpp under `folder` into `target`.
function(add_component target folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(NOT sources)  # CMake refuses a target without sources.
    set(sources ${PROJECT_BINARY_DIR}/empty.cpp)
    file(CONFIGURE OUTPUT ${sources} CONTENT "")
  endif()
  target_sources(${target} PRIVATE ${sources})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src)
endfunction()

# Further arguments are more headers to precompile.
function(precompile_common_headers target)
  target_precompile_headers(${target} PRIVATE
    <algorithm> <chrono> <functional> <map> <memory> <optional> <set> <span> <string> <unordered_map> <variant> <vector>
    <fmt/format.h> ${ARGN})
endfunction()

# Puts the control file into `directory`, with the extension's script: sql/*.sql joined in name order.
function(add_extension_script directory)
  file(GLOB parts CONFIGURE_DEPENDS sql/*.sql)
  file(GLOB control CONFIGURE_DEPENDS sql/*.control)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${parts} ${control})
  set(script "")
  foreach(part IN LISTS parts)
    file(READ ${part} text)
    string(APPEND script "${text}\n")
  endforeach()
  file(CONFIGURE OUTPUT ${directory}/spindle--${PROJECT_VERSION}.sql CONTENT "@script@" @ONLY)
  foreach(file IN LISTS control)
    configure_file(${file} ${directory}/ COPYONLY)
  endforeach()
endfunction()

# Sets TINPLATE_WGPU_INCLUDE to the folder of wgpu-native 27's headers, if there is one. It looks in
# $TINPLATE_WGPU_DIR, in the Python package `wgpu`, and then in the usual places.
find_package(Python QUIET COMPONENTS Interpreter)
if(Python_FOUND)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
            "import importlib.util as u; print(u.find_spec('wgpu').submodule_search_locations[0])"
    OUTPUT_VARIABLE wgpu_package OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
find_path(wgpu_folder wgpu.h HINTS ${TINPLATE_WGPU_DIR} ENV TINPLATE_WGPU_DIR ${wgpu_package}
          PATH_SUFFIXES resources include include/webgpu webgpu)

# The headers do not state their version. Later ones rename push constants, and earlier ones lack
# the timestamp period. The library's own version is checked when it is loaded.
if(wgpu_folder)
  file(READ ${wgpu_folder}/wgpu.h wgpu_header)
  if(wgpu_header MATCHES "wgpuQueueGetTimestampPeriod" AND wgpu_header MATCHES "_PushConstants")
    set(TINPLATE_WGPU_INCLUDE ${wgpu_folder})
  endif()
endif()
if(NOT TINPLATE_WGPU_INCLUDE)
  unset(wgpu_folder CACHE)
  message(STATUS "wgpu-native 27's headers were not found, so WebGPU is left out")
endif()

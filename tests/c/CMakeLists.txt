find_path(CMOCKA_INCLUDE cmocka.h REQUIRED)
find_library(CMOCKA_LIBRARY cmocka REQUIRED)
find_path(CUDA_INCLUDE nvrtc.h HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include)

file(GLOB tests CONFIGURE_DEPENDS test_*.c)
foreach(file IN LISTS tests)
  get_filename_component(name ${file} NAME_WE)
  add_executable(${name} ${file})
  target_include_directories(${name} SYSTEM PRIVATE ${CMOCKA_INCLUDE})
  target_link_libraries(${name} PRIVATE tinplate_objects ${CMOCKA_LIBRARY})
  target_compile_definitions(${name} PRIVATE KERNELS="${PROJECT_SOURCE_DIR}/examples/kernels/")
  add_test(NAME ${name} COMMAND ${name})
endforeach()
if(CUDA_INCLUDE)
  target_include_directories(test_cuda_api SYSTEM PRIVATE ${CUDA_INCLUDE})
endif()

add_test(NAME vecadd COMMAND vecadd)
add_test(NAME vecadd_metal COMMAND vecadd_metal)
add_test(NAME demo COMMAND demo)
add_test(NAME stream COMMAND stream)

# CUDA's driver needs the addresses that AddressSanitizer would otherwise guard.
set(sanitizer_options
    ASAN_OPTIONS=protect_shadow_gap=0
    LSAN_OPTIONS=suppressions=${CMAKE_CURRENT_SOURCE_DIR}/driver_leaks.txt)
get_property(all DIRECTORY PROPERTY TESTS)
set_tests_properties(${all} PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT "${sanitizer_options}")

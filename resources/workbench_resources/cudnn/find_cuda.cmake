# Finds nvcc, cuDNN and cuBLASLt, installed on the system or as NVIDIA's wheels in the Python on the PATH.
# To choose others, pass -DCMAKE_CUDA_COMPILER=FILE, -DCUDNN_ROOT=FOLDER and -DCUBLAS_ROOT=FOLDER.

function(nvidia_wheel_folders package result)
  find_program(WHEEL_PYTHON NAMES python3 python DOC "The Python whose NVIDIA wheels may be used")
  execute_process(
    COMMAND ${WHEEL_PYTHON} -c "import sys; print(*(f'{p}/nvidia/${package}' for p in sys.path if p), sep=';')"
    OUTPUT_VARIABLE folders OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  set(${result} ${folders} PARENT_SCOPE)
endfunction()

# Call this before the CUDA language is enabled.
function(find_nvcc)
  if(NOT DEFINED ENV{CUDACXX})
    nvidia_wheel_folders(cu13 wheels)
    find_program(CMAKE_CUDA_COMPILER nvcc HINTS ${wheels} ENV CUDA_HOME PATHS /usr/local/cuda PATH_SUFFIXES bin)
    if(NOT CMAKE_CUDA_COMPILER)
      message(FATAL_ERROR "nvcc was not found. Pass -DCMAKE_CUDA_COMPILER=FILE, or install it with: "
                          "python3 -m pip install 'cuda-toolkit[cccl,crt,cudart,nvcc,nvvm]>=13,<14'")
    endif()
  endif()
  # The wheels keep their libraries in lib, and nvcc looks in lib64.
  get_filename_component(root "${CMAKE_CUDA_COMPILER}/../.." ABSOLUTE)
  if(EXISTS "${root}/lib/libcudart_static.a" AND NOT EXISTS "${root}/lib64")
    set(CMAKE_CUDA_FLAGS "-L\"${root}/lib\"" CACHE STRING "Flags for nvcc")
  endif()
endfunction()

# Sets CUDNN_INCLUDE_DIR and CUDNN_LIBRARY.
function(find_cudnn)
  nvidia_wheel_folders(cudnn wheels)
  set(roots ${CUDNN_ROOT} $ENV{CUDNN_ROOT} ${wheels} $ENV{CUDA_HOME} $ENV{CONDA_PREFIX} /usr/local/cuda)
  find_path(CUDNN_INCLUDE_DIR cudnn.h HINTS ${roots} PATH_SUFFIXES include)
  # The wheel has no libcudnn.so.
  find_library(CUDNN_LIBRARY NAMES libcudnn.so.9 HINTS ${roots} PATH_SUFFIXES lib lib64)
  if(NOT CUDNN_INCLUDE_DIR OR NOT CUDNN_LIBRARY)
    message(FATAL_ERROR "cuDNN 9 was not found. Pass -DCUDNN_ROOT=FOLDER, or install it with: "
                        "python3 -m pip install -r requirements.txt")
  endif()
endfunction()

# Sets CUBLAS_INCLUDE_DIR and CUBLAS_LIBRARY. Call this after the CUDA language is enabled.
function(find_cublas)
  string(REGEX MATCH "^[0-9]+" major "${CMAKE_CUDA_COMPILER_VERSION}")
  get_filename_component(toolkit "${CMAKE_CUDA_COMPILER}/../.." ABSOLUTE)
  nvidia_wheel_folders(cu${major} wheels)
  nvidia_wheel_folders(cublas older_wheels)
  set(roots ${CUBLAS_ROOT} ${wheels} ${older_wheels} ${toolkit} $ENV{CUDA_HOME} $ENV{CONDA_PREFIX} /usr/local/cuda)
  find_path(CUBLAS_INCLUDE_DIR cublasLt.h HINTS ${roots} PATH_SUFFIXES include)
  find_library(CUBLAS_LIBRARY NAMES libcublasLt.so.${major} HINTS ${roots} PATH_SUFFIXES lib lib64)
  if(NOT CUBLAS_INCLUDE_DIR OR NOT CUBLAS_LIBRARY)
    message(FATAL_ERROR "cuBLASLt was not found. Pass -DCUBLAS_ROOT=FOLDER, or install it with: "
                        "python3 -m pip install -r requirements.txt")
  endif()
endfunction()

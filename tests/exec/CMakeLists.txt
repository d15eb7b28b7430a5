reprise_ptx(exec_kernels kernels.cu FLAGS -arch=compute_80)
# A debug build has other PTX: generic addresses, local memory and calls everywhere.
reprise_ptx(exec_kernels_debug kernels.cu FLAGS -arch=compute_80 -G)

reprise_test(exec_test
  SOURCES device.cc instruction_test.cc kernel_test.cc
  USES cpu_device_exec
  NEEDS exec_kernels_ptx exec_kernels_debug_ptx)

// Hooks for kernel launches: each gets a verdict, and joins a region if it can.
#pragma once

#include "analysis/footprint/launch_evaluator.h"
#include "interceptor/hooks/real.h"
#include "interceptor/libraries.h"

namespace reprise::interceptor::hooks {

struct Launch {
  CUfunction function;
  LaunchShape shape;
  unsigned shared_bytes;
  CUstream stream;
  bool per_thread;
  void** parameters;
  void** extra;
  bool plain;  // Whether cuLaunchKernel can repeat it.
  std::span<const CUlaunchAttribute> attributes = {};
};

CUresult submit_launch(const Launch& launch, Issue issue);
CUresult submit_graph(CUgraphExec instance, CUstream stream, bool per_thread, Issue issue);
void note_attributes(const CUlaunchConfig& config);

inline CUresult launch(auto real, CUfunction function, unsigned gx, unsigned gy, unsigned gz,
                       unsigned bx, unsigned by, unsigned bz, unsigned shared_bytes,
                       CUstream stream, void** parameters, void** extra) {
  return submit_launch({function,
                        {{gx, gy, gz}, {bx, by, bz}},
                        shared_bytes,
                        stream,
                        real.per_thread,
                        parameters,
                        extra,
                        true},
                       [&] {
                         return real(function, gx, gy, gz, bx, by, bz, shared_bytes, stream,
                                     parameters, extra);
                       });
}

inline CUresult launch_cooperative(auto real, CUfunction function, unsigned gx, unsigned gy,
                                   unsigned gz, unsigned bx, unsigned by, unsigned bz,
                                   unsigned shared_bytes, CUstream stream, void** parameters) {
  const CUlaunchAttribute cooperative{.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE,
                                      .value = {.cooperative = 1}};
  return submit_launch(
      {function,
       {{gx, gy, gz}, {bx, by, bz}},
       shared_bytes,
       stream,
       real.per_thread,
       parameters,
       nullptr,
       false,
       {&cooperative, 1}},
      [&] { return real(function, gx, gy, gz, bx, by, bz, shared_bytes, stream, parameters); });
}

inline CUresult launch_configured(auto real, const CUlaunchConfig* config, CUfunction function,
                                  void** parameters, void** extra) {
  if (config == nullptr) return CUDA_ERROR_INVALID_VALUE;
  note_attributes(*config);
  const LaunchShape shape{{config->gridDimX, config->gridDimY, config->gridDimZ},
                          {config->blockDimX, config->blockDimY, config->blockDimZ}};
  return submit_launch({function, shape, config->sharedMemBytes, config->hStream, real.per_thread,
                        parameters, extra, config->numAttrs == 0,
                        std::span(config->attrs, config->attrs == nullptr ? 0 : config->numAttrs)},
                       [&] { return real(config, function, parameters, extra); });
}

}  // namespace reprise::interceptor::hooks

#include "cpu_device/exec/oracle.h"

#include "cpu_device/exec/recorder.h"

namespace reprise::exec {

Observation observe(const Program& program, const Kernel& kernel, Launch launch,
                    const DeviceMemory& memory, const Schedule& schedule) {
  Recorder recorder(launch, schedule);
  launch.recorder = &recorder;
  return recorder.finish(program.run(kernel, launch, memory));
}

}  // namespace reprise::exec

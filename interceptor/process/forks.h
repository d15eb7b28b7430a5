// Takes from a forked child what the driver, NCCL and our link to the agent had open or mapped. It
// can use none of that, and would hold it past the release that comes before a snapshot.
//
// Devices and NCCL's shared memory are known by their paths. Sockets and files in memory are known
// by who made or received them. Any thread may call these functions, and they keep errno.
#pragma once

namespace reprise::interceptor::forks {

// From now on. Call it once, before the driver can register fork handlers that close descriptors.
void watch();

// No child keeps this socket or file in memory, by whatever descriptor.
void withhold(int fd);
// The same for a connection, if its listener is withheld. Returns `fd`, which may be an error.
int accepted(int listener, int fd);

// After a release. What is still open can be dumped, and will have another identity if restored.
void forget_withheld();

}  // namespace reprise::interceptor::forks

# Hooks of the C library for children, signals and connections. They act in every process of a rank,
# whether or not it uses the device.
target_sources(reprise_interceptor PRIVATE children.cc forks.cc routes.cc sigterm.cc)

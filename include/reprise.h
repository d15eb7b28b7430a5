/* What an application may tell Reprise. All of it is optional, needs no library, and does nothing
 * in a program that runs without Reprise. For C99 and C++, from any thread but that of a stream's
 * callback. See docs/api.md. */
#ifndef REPRISE_H_
#define REPRISE_H_

#include <dlfcn.h>
#include <stddef.h>
#include <string.h>

/* Sets `pointer` to Reprise's function of that name, or to null. */
#define REPRISE_FIND_(pointer, name)                          \
  do {                                                        \
    void* const found = dlsym(NULL /* RTLD_DEFAULT */, name); \
    memcpy(&(pointer), &found, sizeof(pointer));              \
  } while (0)

static inline void reprise_call_(const char* name) {
  void (*function)(void);
  REPRISE_FIND_(function, name);
  if (function) function();
}

/* A step of the program has ended. `--every 100steps` counts these. */
static inline void reprise_mark_step(void) { reprise_call_("reprise_v1_mark_step"); }

/* Asks for a checkpoint at about this point. It may be committed after the call has returned. One
 * rank's request serves all. */
static inline void reprise_request_checkpoint(void) {
  reprise_call_("reprise_v1_request_checkpoint");
}

/* No checkpoint is cut between these two. They nest. */
static inline void reprise_hold_checkpoints(void) { reprise_call_("reprise_v1_hold_checkpoints"); }
static inline void reprise_allow_checkpoints(void) {
  reprise_call_("reprise_v1_allow_checkpoints");
}

/* Nothing will read what these bytes of device memory hold once the work issued so far is done, so
 * a checkpoint may zero them. That lasts until something may write to any of them. */
static inline void reprise_declare_scratch(const void* start, size_t size_bytes) {
  void (*function)(const void*, size_t);
  REPRISE_FIND_(function, "reprise_v1_declare_scratch");
  if (function) function(start, size_bytes);
}

/* The result that was just copied from the device cannot be right, as with a loss of NaN.
 * Returns 1 if the work that made it has been run again: copy it once more, and check it again.
 * Returns 0 if it is the program's own result, or Reprise is not there.
 * Does not return if the job goes back to a checkpoint. */
static inline int reprise_report_bad_result(const char* what) {
  int (*function)(const char*);
  REPRISE_FIND_(function, "reprise_v1_report_bad_result");
  return function ? function(what) : 0;
}

#endif

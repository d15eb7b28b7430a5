#include <reprise.h>

void step(void) { reprise_mark_step(); }

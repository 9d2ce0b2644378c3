/*
 * Making every CPU switch once
 *
 * Only a switch tells who has a CPU, and a thread that spins may cause none in a whole trace.
 */
#pragma once

#include <stdint.h>

/* It waits only briefly for a CPU that a real-time thread holds. */
void xt_force_switch_cpus(uint32_t cpu_count);

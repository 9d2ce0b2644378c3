/* Names for the I/O ports and MSRs that x86 guests commonly use. */
#pragma once

#include <stdint.h>

/* Each gives a short noun phrase, such as "COM1 serial port", or NULL. */
const char *xt_port_name(uint32_t port);
const char *xt_msr_name(uint32_t msr);

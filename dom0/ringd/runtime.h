/* Where the processes of one host find each other. It is private, and goes with a reboot. */
#pragma once

#define XT_RUNTIME_DIR "/run/xentrail"

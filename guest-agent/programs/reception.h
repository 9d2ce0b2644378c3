/* The reception: a run's socket for programs, and its knocks on their doors. See protocol.h. */
#pragma once

#include <sys/types.h>
#include <sys/un.h>

#include "formats/base/error.h"

/* Start it as XT_NO_RECEPTION. */
struct xt_reception {
	int socket;
	struct sockaddr_un address;
};

#define XT_NO_RECEPTION ((struct xt_reception){ -1 })

int xt_reception_open(struct xt_reception *reception, const char *folder, struct xt_error *err);
void xt_reception_close(struct xt_reception *reception);

/* Remove the sockets that the process @pid left; or with 0, those that any did. */
void xt_reception_sweep(const char *folder, pid_t pid);

struct xt_knock {
	int socket; /* it is hung up once the program has all its answers */
	pid_t pid;
};

/* On every door, up to @most. Returns how many; the caller closes them, and frees the array. */
size_t xt_knock_on_doors(struct xt_knock **knocks, size_t most);

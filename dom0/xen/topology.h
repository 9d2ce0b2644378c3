/*
 * Where the host's CPUs are, and which NUMA nodes a domain prefers
 *
 * No hypercall of Xen 4.13 to 4.22 tells how much of a domain's memory is on each node. Only a
 * debug key does, which walks every page of the host, so we never send it.
 */
#pragma once

#include "dom0/xen/xen.h"

/* Each has an id for every CPU, between commas, with "-" for one that is not known. */
struct xt_topology {
	struct xt_buffer sockets;
	struct xt_buffer cores; /* within the socket */
	struct xt_buffer nodes;
};

/* @out starts empty, and the caller releases each list. One that Xen does not tell stays empty. */
void xt_topology_read(struct xt_xen *xen, struct xt_topology *out);

/* A bit for each node from which Xen prefers to give the domain memory; or 0 if it is not known. */
uint64_t xt_topology_read_node_affinity(struct xt_xen *xen, uint32_t domain);

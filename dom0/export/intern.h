/* Numbers for things, from 1, in the order in which they are met. Start it zeroed. */
#pragma once

#include "formats/base/common.h"

/* A thing is known by an address and a number together. Either may be 0. */
struct xt_intern {
	struct xt_numbered {
		const void *address;
		uint64_t detail;
		uint32_t number; /* 0 if the place is free */
	} * places;
	size_t capacity;
	uint32_t count;
};

/* 0 if it has not been met. */
uint32_t xt_intern_find(const struct xt_intern *numbering, const void *address, uint64_t detail);

/* For one that has not been met. 0 means no memory. */
uint32_t xt_intern_add(struct xt_intern *numbering, const void *address, uint64_t detail);
void xt_intern_release(struct xt_intern *numbering);

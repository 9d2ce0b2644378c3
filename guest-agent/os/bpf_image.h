/* BPF programs that were compiled with the agent, and lie inside it. */
#pragma once

#include <bpf/libbpf.h>

#include "formats/base/error.h"

/* Defines NAME_image(), which gives the object that was compiled from the file bpf/NAME.c. */
#define XT_EMBED_BPF(name)                                                                      \
	__asm__(".pushsection .rodata\n"                                                        \
		".balign 8\n" #name "_begin: .incbin \"" XT_BPF_FOLDER "/" #name ".o\"\n" #name \
		"_end:\n"                                                                       \
		".popsection");                                                                 \
	extern const uint8_t name##_begin[] __attribute__((visibility("hidden")));              \
	extern const uint8_t name##_end[] __attribute__((visibility("hidden")));                \
	static struct xt_span name##_image(void)                                                \
	{                                                                                       \
		return (struct xt_span){ name##_begin,                                          \
					 (uintptr_t)name##_end - (uintptr_t)name##_begin };     \
	}

/* NULL with errno set, if it fails. */
struct bpf_object *xt_bpf_open(struct xt_span image);

/* After libbpf has failed to do @what, such as "load the BPF programs that record sockets". */
int xt_bpf_explain_refusal(const char *what, struct xt_error *err);

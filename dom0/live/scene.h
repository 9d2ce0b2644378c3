/*
 * The scene: what live events mean, whether they pass the filters, and their lines
 *
 * It keeps a trace that has no captures, and whose domains and nodes come as the host runs. So the
 * code that filters and prints is that of `dump`.
 */
#pragma once

#include "dom0/live/live_reader.h"
#include "dom0/trace/ctf/packet_reader.h"
#include "dom0/trace/xen/description.h"
#include "formats/types/decoder.h"

struct xt_scene;

/* It borrows @given. NULL means no memory. */
struct xt_scene *xt_scene_create(const struct xt_live_reader_options *given, uint32_t cpu_count,
				 const struct xt_platform *platform, const struct xt_notes *notes);
void xt_scene_destroy(struct xt_scene *scene); /* accepts NULL */

/* Learn the names in @description, which is not kept. Returns 0 or -ENOMEM. */
int xt_scene_add_domains(struct xt_scene *scene, const struct xt_description *description);

/* Fills in the number and the classes of @source. */
int xt_scene_add_node(struct xt_scene *scene, const struct xt_live_reader_node *node,
		      struct xt_node_source *source, struct xt_error *err);

/* Those that a node has told of since. */
int xt_scene_add_classes(struct xt_scene *scene, struct xt_span events_xml,
			 struct xt_node_source *source, struct xt_error *err);

/* Where a filter is wrong. */
struct xt_filter_fault {
	const char *option;
	const char *text;
	size_t at;
};

/* Against the events so far. -EINVAL comes with @fault. */
int xt_scene_compile(struct xt_scene *scene, struct xt_filter_fault *fault, struct xt_error *err);

/* Whether lines or filters have a use for who runs. */
bool xt_scene_needs_running(const struct xt_scene *scene);

/* After compiling or adding anything, before the next event. Returns 0 or -ENOMEM. */
int xt_scene_prepare(struct xt_scene *scene);
bool xt_scene_oom(const struct xt_scene *scene);

/* Append its line, if it is to be printed. */
void xt_scene_print(struct xt_scene *scene, const struct xt_event *event, struct xt_buffer *out);
bool xt_scene_is_trigger(struct xt_scene *scene, const struct xt_event *event);

/* For people, as safe text. The event is one that is a trigger. */
struct xt_vcpu_name {
	char text[128];
};

struct xt_vcpu_name xt_scene_name_vcpu(const struct xt_scene *scene, struct xt_vcpu_id who);
void xt_scene_name_event(struct xt_scene *scene, const struct xt_event *event, char *text,
			 size_t size);

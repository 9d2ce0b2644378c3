#include "formats/ctf/frame.h"

#include <endian.h>
#include <inttypes.h>

#include "formats/base/text.h"
#include "formats/ctf/tsdl.h"

enum {
	SCHEMA_VERSION = 1,
	PACKET_HEAD_BYTES = 4 + 4 + 6 * 8 + 2 + 2,
};

static const char preamble[] = XT_TSDL_UNSIGNED_TYPES
	"typealias integer { size = 16; align = 8; signed = true; } := int16_t;\n"
	"typealias integer { size = 32; align = 8; signed = false; base = 16; } := hex32_t;\n" XT_TSDL_TRACE;

static const char stream_up_to_host[] =
	"typealias integer { size = 64; align = 8; signed = false; map = clock.tsc.value; }"
	" := cycles_t;\n\n"
	"stream {\n"
	"\tpacket.context := struct {\n"
	"\t\tcycles_t timestamp_begin;\n"
	"\t\tcycles_t timestamp_end;\n"
	"\t\tuint64_t content_size;\n"
	"\t\tuint64_t packet_size;\n"
	"\t\tuint64_t packet_seq_num;\n"
	"\t\tuint64_t events_discarded;\n";

static const char stream_after_host[] = "\t\tuint16_t cpu_id;\n"
					"\t};\n"
					"\tevent.header := struct {\n"
					"\t\tuint32_t id;\n"
					"\t\tcycles_t timestamp;\n"
					"\t};\n"
					"\tevent.context := struct {\n"
					"\t\thex32_t _xen_id;\n"
					"\t\tint16_t _domain;\n"
					"\t\tint16_t _vcpu;\n"
					"\t\tstring _domain_name;\n"
					"\t};\n"
					"};\n";

static void declare_clock(struct xt_buffer *out, const struct xt_ctf_trace *trace)
{
	xt_buffer_printf(out, "clock {\n\tname = tsc;\n\tfreq = %" PRIu64 ";\n",
			 (uint64_t)trace->cpu_khz * 1000);
	if (trace->origin_ns)
		xt_buffer_printf(out,
				 "\toffset_s = %" PRIu64 ";\n\toffset = %" PRIu64
				 ";\n\tabsolute = true;\n",
				 trace->origin_ns / XT_NS_PER_S,
				 trace->origin_ns % XT_NS_PER_S * trace->cpu_khz / XT_NS_PER_MS);
	xt_buffer_printf(out, "};\n\n");
}

/* A field whose values are @names. If @zero is not NULL, it is the first. */
static void declare_enum(struct xt_buffer *out, const char *field, const char *zero,
			 const char *const *names, size_t count)
{
	size_t first = zero != NULL;

	xt_buffer_printf(out, "\t\tenum : uint16_t {");
	for (size_t i = 0; i < first + count; i++) {
		const char *name = i < first ? zero : names[i - first];

		xt_buffer_printf(out, "%s ", i ? "," : "");
		xt_text_add_literal(out, name && *name ? name : "unnamed");
		xt_buffer_printf(out, " = %zu", i);
	}
	xt_buffer_printf(out, " } %s;\n", field);
}

void xt_ctf_declare_trace(struct xt_buffer *out, const struct xt_ctf_trace *trace)
{
	xt_buffer_printf(out, "%senv {\n\ttracer_name = \"xentrail\";\n\txentrail_schema = %d;\n",
			 preamble, SCHEMA_VERSION);
	if (trace->ending)
		xt_buffer_printf(out, "\txentrail_ending = \"%s\";\n", trace->ending);
	xt_buffer_printf(out, "};\n\n");
	declare_clock(out, trace);
	xt_buffer_printf(out, "%s", stream_up_to_host);
	declare_enum(out, "host", NULL, trace->host_names, trace->host_count);
	if (trace->node_count)
		declare_enum(out, "node", "(xen)", trace->node_names, trace->node_count);
	xt_buffer_printf(out, "%s", stream_after_host);
}

void xt_ctf_add_integer(struct xt_buffer *out, uint64_t number, size_t bytes)
{
	uint8_t *at = xt_buffer_reserve(out, sizeof(number));
	uint64_t little = htole64(number);

	if (at) {
		memcpy(at, &little, sizeof(little));
		out->len += bytes;
	}
}

void xt_ctf_add_string(struct xt_buffer *out, const char *text, size_t len)
{
	xt_text_escape(out, text, len, XT_TEXT_FOR_TERMINAL);
	xt_buffer_add(out, "", 1);
}

void xt_ctf_add_packet_head(struct xt_buffer *out, const struct xt_ctf_packet *packet,
			    size_t event_bytes)
{
	uint64_t bits =
		8 * ((uint64_t)PACKET_HEAD_BYTES + (packet->has_node ? 2 : 0) + event_bytes);

	xt_ctf_add_integer(out, XT_CTF_PACKET_MAGIC, 4);
	xt_ctf_add_integer(out, packet->stream, 4);
	xt_ctf_add_integer(out, packet->begin_time, 8);
	xt_ctf_add_integer(out, packet->end_time, 8);
	xt_ctf_add_integer(out, bits, 8);
	xt_ctf_add_integer(out, bits, 8);
	xt_ctf_add_integer(out, packet->sequence_number, 8);
	xt_ctf_add_integer(out, packet->events_discarded, 8);
	xt_ctf_add_integer(out, packet->host, 2);
	if (packet->has_node)
		xt_ctf_add_integer(out, packet->node, 2);
	xt_ctf_add_integer(out, packet->cpu, 2);
}

void xt_ctf_add_event_head(struct xt_buffer *out, const struct xt_ctf_event *event)
{
	/* For an empty string, babeltrace 2.0.4 shows what an earlier event had. */
	const char *name = event->domain_name && *event->domain_name ? event->domain_name : "-";

	xt_ctf_add_integer(out, event->class, 4);
	xt_ctf_add_integer(out, event->time, 8);
	xt_ctf_add_integer(out, event->xen_id, 4);
	xt_ctf_add_integer(out, event->domain, 2);
	xt_ctf_add_integer(out, event->vcpu, 2);
	xt_ctf_add_string(out, name, strlen(name));
}

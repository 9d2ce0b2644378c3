#include "dom0/trace/foreign/foreign_records.h"

#include <stdlib.h>

enum {
	HEADER_WORDS = XT_WINDOW_HEADER_BYTES / 4,
	MAX_PAYLOAD_WORDS = XT_FOREIGN_PAYLOAD_BYTES / 4,
};

_Static_assert(4 + MAX_PAYLOAD_WORDS + MAX_PAYLOAD_WORDS / XT_RECORD_MAX_WORDS <=
		       XT_FOREIGN_WINDOW_WORDS,
	       "the longest event must fit one window");

struct xt_foreign_window {
	size_t used_words; /* after the header */
	uint32_t words[HEADER_WORDS + XT_FOREIGN_WINDOW_WORDS];
};

static int append(struct xt_foreign_writer *writer, const void *data, size_t len)
{
	struct xt_source *source = writer->source;

	source->size += len;
	return xt_source_write_copy(source, source->copy_fd, (struct xt_span){ data, len },
				    source->size - len, writer->err);
}

static int end_window(struct xt_foreign_writer *writer, uint32_t cpu)
{
	struct xt_foreign_window *window = writer->windows[cpu];
	size_t len = window->used_words * sizeof(*window->words);

	xt_window_encode(window->words, cpu, len);
	window->used_words = 0;
	return append(writer, window->words, XT_WINDOW_HEADER_BYTES + len);
}

/* Room for @words in the CPU's window, or NULL after an error. */
static uint32_t *take_space(struct xt_foreign_writer *writer, uint32_t cpu, size_t words)
{
	if (!writer->windows[cpu])
		writer->windows[cpu] = calloc(1, sizeof(struct xt_foreign_window));

	struct xt_foreign_window *window = writer->windows[cpu];
	if (!window) {
		(void)XT_FAIL_MEMORY(writer->err);
		return NULL;
	}
	if (window->used_words + words > XT_FOREIGN_WINDOW_WORDS && end_window(writer, cpu))
		return NULL;
	window->used_words += words;
	return window->words + HEADER_WORDS + window->used_words - words;
}

int xt_foreign_write_event(struct xt_foreign_writer *writer, struct xt_foreign_moment when,
			   uint32_t id, struct xt_span payload)
{
	uint32_t counted[1 + MAX_PAYLOAD_WORDS];
	size_t words = (payload.len + 3) / 4;
	uint32_t *at = take_space(writer, when.cpu, xt_foreign_total_words(words));
	if (!at)
		return -EIO;

	counted[words] = 0;
	counted[0] = words;
	memcpy(counted + 1, payload.data, payload.len);
	for (size_t done = 0; done <= words; done += XT_RECORD_MAX_WORDS) {
		uint32_t own = xt_min(1 + words - done, XT_RECORD_MAX_WORDS);

		if (done) {
			*at++ = own << 28 | XT_EVENT_PADDING;
		} else {
			*at++ = XT_HEADER_HAS_TSC | own << 28 | id;
			*at++ = (uint32_t)when.clock_ns;
			*at++ = when.clock_ns >> 32;
		}
		at = mempcpy(at, counted + done, own * sizeof(*at));
	}
	return 0;
}

int xt_foreign_write_loss(struct xt_foreign_writer *writer, uint32_t cpu,
			  const struct xt_loss *loss)
{
	uint32_t *at = take_space(writer, cpu, XT_LOST_RECORD_BYTES / 4);
	if (!at)
		return -EIO;

	xt_loss_encode(at, loss);
	return 0;
}

int xt_foreign_writer_finish(struct xt_foreign_writer *writer, const struct xt_kv *host)
{
	struct xt_buffer records = { 0 };
	uint32_t header[HEADER_WORDS];

	for (uint32_t cpu = 0; cpu < XT_MAX_CPUS; cpu++) {
		if (writer->windows[cpu] && end_window(writer, cpu))
			return -EIO;
	}
	xt_kv_encode(host, &records);
	xt_window_encode(header, 0, records.len);

	int result = records.failed || host->pairs.failed ? XT_FAIL_MEMORY(writer->err)
							  : append(writer, header, sizeof(header));
	if (result == 0)
		result = append(writer, records.data, records.len);
	xt_buffer_release(&records);
	return result;
}

void xt_foreign_writer_release(struct xt_foreign_writer *writer)
{
	for (uint32_t cpu = 0; cpu < XT_MAX_CPUS; cpu++)
		free(writer->windows[cpu]);
}

void xt_foreign_join(const uint32_t *record, uint32_t payload[XT_FOREIGN_PAYLOAD_BYTES / 4])
{
	const uint32_t *counted = xt_record_payload(record);

	/* A header of padding comes after every seven words, of which the count is the first. */
	for (size_t i = 1; i <= counted[0]; i++)
		payload[i - 1] = counted[i + i / XT_RECORD_MAX_WORDS];
}

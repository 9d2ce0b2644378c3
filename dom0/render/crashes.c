#include "dom0/render/crashes.h"

#include "formats/base/text.h"
#include "formats/xentrace/crash.h"

/* How one form of output writes a sentence of ours, and a line of a console. */
struct style {
	void (*add_sentence)(struct xt_buffer *out, const char *text);
	void (*add_line)(struct xt_buffer *out, struct xt_span line);
	const char *before_log;
	const char *after_log;
};

static void add_log(struct xt_buffer *out, const struct style *style, const char *title,
		    struct xt_span log)
{
	struct xt_span line;

	style->add_sentence(out, title);
	xt_buffer_printf(out, "%s", style->before_log);
	while (xt_log_next_line(&log, &line))
		style->add_line(out, line);
	xt_buffer_printf(out, "%s", style->after_log);
}

static void add_crash(struct xt_buffer *out, const struct style *style, const char *host,
		      const struct xt_crash *crash)
{
	struct xt_buffer text = { 0 };

	if (host)
		xt_buffer_printf(&text, "On %s, ", host);
	xt_crash_format(crash, &text);
	xt_buffer_printf(&text, ".");
	style->add_sentence(out, xt_buffer_borrow_text(&text));
	if (crash->guest_log.len)
		add_log(out, style, "The end of its console:", crash->guest_log);
	else
		style->add_sentence(
			out,
			"Its console had nothing. Give a Linux guest console=hvc0, and have the host log it.");
	text.len = 0;
	xt_crash_format_xen_log(crash, &text);
	if (text.len)
		add_log(out, style, "What Xen's console says of it:", xt_buffer_borrow(&text));
	xt_buffer_printf(out, "\n");
	out->failed |= text.failed;
	xt_buffer_release(&text);
}

static void add_crashes(struct xt_buffer *out, const struct style *style,
			const struct xt_trace *trace)
{
	for (int verdict = XT_CRASH_CERTAIN; verdict >= 0; verdict--) {
		XT_EACH (host, trace->hosts, trace->host_count) {
			for (size_t i = 0; i < host->description.count; i++) {
				if (!xt_kv_is(&host->description.items[i], "crash"))
					continue;

				struct xt_crash crash = xt_crash_read(&host->description.items[i]);
				if ((int)crash.verdict == verdict)
					add_crash(out, style,
						  trace->host_count > 1 ? host->name : NULL,
						  &crash);
			}
		}
	}
}

static void add_text_sentence(struct xt_buffer *out, const char *text)
{
	xt_text_escape(out, text, strlen(text), XT_TEXT_FOR_TERMINAL);
	xt_buffer_printf(out, "\n");
}

/* The bar shows where a guest's text is, so that it cannot pass for ours. */
static void add_text_line(struct xt_buffer *out, struct xt_span line)
{
	xt_buffer_printf(out, "  | ");
	xt_text_escape(out, (const char *)line.data, line.len, XT_TEXT_FOR_TERMINAL);
	xt_buffer_printf(out, "\n");
}

void xt_render_crashes(struct xt_answer *answer, const struct xt_trace *trace)
{
	struct xt_buffer text = { 0 };

	add_crashes(&text, &(struct style){ add_text_sentence, add_text_line, "", "" }, trace);
	for (const char *line = xt_buffer_borrow_text(&text), *end; (end = strchr(line, '\n'));
	     line = end + 1)
		xt_answer_line(answer, "%.*s", (int)(end - line), line);
	xt_answer_release_buffer(answer, &text);
}

static void add_html_sentence(struct xt_buffer *out, const char *text)
{
	xt_buffer_printf(out, "<p class=\"crash\">");
	xt_text_add_markup(out, text);
	xt_buffer_printf(out, "</p>\n");
}

static void add_html_line(struct xt_buffer *out, struct xt_span line)
{
	struct xt_buffer text = { 0 };

	xt_buffer_add(&text, line.data, line.len);
	xt_text_add_markup(out, xt_buffer_borrow_text(&text));
	xt_buffer_printf(out, "\n");
	out->failed |= text.failed;
	xt_buffer_release(&text);
}

void xt_crashes_add_html(const struct xt_trace *trace, struct xt_buffer *out)
{
	add_crashes(out,
		    &(struct style){ add_html_sentence, add_html_line, "<pre class=\"console\">\n",
				     "</pre>\n" },
		    trace);
}

void xt_render_crash_findings(struct xt_answer *object, const struct xt_kv *item)
{
	static const char *const keys[] = { "verdict", "panic", "xen_line" };
	struct xt_crash crash = xt_crash_read(item);

	for (size_t i = 0; i < XT_COUNT(keys); i++) {
		struct xt_buffer text = { 0 };
		bool is_found = xt_crash_add_finding(&crash, keys[i], &text);

		xt_answer_set(object, keys[i],
			      XT_AS_TEXT(is_found ? xt_buffer_borrow_text(&text) : NULL));
		xt_answer_release_buffer(object, &text);
	}
}

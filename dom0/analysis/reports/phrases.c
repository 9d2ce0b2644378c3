#include "dom0/analysis/reports/phrases.h"

#include <stdarg.h>
#include <stdio.h>
#include <time.h>

enum {
	NS_PER_MS = 1000 * 1000,
	MS_PER_S = 1000,
};

const char *xt_format(struct xtp_run *run, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	int len = vsnprintf(NULL, 0, format, arguments);
	va_end(arguments);

	char *text = len < 0 ? NULL : run->api->allocate(run, len + 1);
	if (!text)
		return "";
	va_start(arguments, format);
	vsnprintf(text, len + 1, format, arguments);
	va_end(arguments);
	return text;
}

const char *xt_format_moment(struct xtp_run *run, uint16_t host, uint64_t time)
{
	const char *in_trace = run->api->spell(run, XTP_TIME, xtp_number(time));
	uint64_t epoch_ns = run->trace->hosts[host]->epoch_ns;
	uint32_t khz = run->trace->khz;
	struct tm parts;
	char day[32];

	if (!epoch_ns || !khz)
		return in_trace;

	uint64_t ms = epoch_ns / NS_PER_MS + time / khz +
		      (epoch_ns % NS_PER_MS + time % khz * NS_PER_MS / khz) / NS_PER_MS;
	if (!gmtime_r(&(time_t){ (time_t)(ms / MS_PER_S) }, &parts) ||
	    !strftime(day, sizeof(day), "%Y-%m-%d %H:%M:%S", &parts))
		return in_trace;
	return xt_format(run, "%s (%s.%03u UTC)", in_trace, day, (unsigned int)(ms % MS_PER_S));
}

#include "dom0/render/datum.h"

#include <inttypes.h>

#include "dom0/render/json.h"
#include "formats/base/digits.h"
#include "formats/base/text.h"
#include "formats/base/units.h"

static bool has_sign(struct xt_datum datum)
{
	return datum.type == XT_DATUM_ID || datum.type == XT_DATUM_NS;
}

json_t *xt_datum_to_json(struct xt_datum datum)
{
	char digits[XT_DIGITS_SPACE];

	switch (datum.type) {
	case XT_DATUM_NULL:
		return json_null();
	case XT_DATUM_ADDRESS:
		return json_sprintf("0x%" PRIx64, datum.number);
	case XT_DATUM_BOOL:
		return json_boolean(datum.number);
	case XT_DATUM_REAL:
		return json_real(datum.real);
	case XT_DATUM_TEXT:
		return xt_json_text(datum.text);
	case XT_DATUM_VERBATIM:
		return xt_json_verbatim(datum.text, strlen(datum.text));
	default:
		if (datum.type == XT_DATUM_UINT64 && datum.number > INT64_MAX)
			return xt_json_verbatim(digits,
						xt_put_decimal(digits, datum.number) - digits);
		return has_sign(datum) ? json_integer((json_int_t)datum.number)
				       : xt_json_count(datum.number);
	}
}

void xt_datum_format(struct xt_datum datum, struct xt_buffer *out)
{
	bool is_negative = (int64_t)datum.number < 0;

	if (datum.type == XT_DATUM_COUNT || datum.type == XT_DATUM_UINT64)
		xt_buffer_printf(out, "%s", xt_format_count(datum.number).text);
	else if (datum.type == XT_DATUM_BYTES)
		xt_buffer_printf(out, "%s", xt_format_size(datum.number).text);
	else if (datum.type == XT_DATUM_NS)
		xt_buffer_printf(
			out, "%s%s", is_negative ? "-" : "",
			xt_format_duration(is_negative ? -datum.number : datum.number).text);
	else if (datum.type == XT_DATUM_BOOL)
		xt_buffer_printf(out, "%s", datum.number ? "yes" : "no");
	else if (datum.type == XT_DATUM_NULL || datum.type >= XT_DATUM_TEXT)
		xt_buffer_printf(out, "%s", datum.text ?: "-");
	else
		xt_datum_format_csv(datum, out);
}

void xt_datum_format_csv(struct xt_datum datum, struct xt_buffer *out)
{
	if (datum.text)
		xt_text_add_cell(out, datum.text);
	else if (datum.type == XT_DATUM_REAL)
		xt_buffer_printf(out, "%.12g", datum.real);
	else if (datum.type == XT_DATUM_BOOL)
		xt_buffer_printf(out, "%s", datum.number ? "true" : "false");
	else if (datum.type == XT_DATUM_ADDRESS)
		xt_buffer_printf(out, "0x%" PRIx64, datum.number);
	else if (datum.type != XT_DATUM_NULL && datum.type != XT_DATUM_TEXT)
		xt_buffer_printf(out, has_sign(datum) ? "%" PRId64 : "%" PRIu64, datum.number);
}

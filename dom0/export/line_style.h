/* Apart from event_format.h, for those who choose a style and read no trace. */
#pragma once

enum xt_line_style {
	XT_LINES_TEXT,
	XT_LINES_JSON,
	XT_LINES_CSV,
};

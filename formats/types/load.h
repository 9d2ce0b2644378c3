/* Loading descriptions from XML. An error names the file and the line. */
#pragma once

#include "formats/types/lexicon.h"

/* Add one set to @lexicon, whose types it may use. After a failure the lexicon is as it was. */
int xt_lexicon_load_file(struct xt_lexicon *lexicon, const char *path, struct xt_error *err);
int xt_lexicon_load(struct xt_lexicon *lexicon, const char *name, struct xt_span xml,
		    struct xt_error *err);

/* Scores rows with a sculler model. Link with -lsculler.
 *
 * All text is UTF-8. A call that fails returns NULL and, unless `error` is NULL, stores a message in *error
 * for sculler_free_error. A call that succeeds stores NULL there. */

#ifndef SCULLER_H
#define SCULLER_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct sculler_model sculler_model;
typedef struct sculler_scores sculler_scores;

/* Opens a model file, the folder of a finished run, or a published folder.
 * `targets` names the layers to give, as "a,b", or is NULL for the net's outputs.
 * `columns` names what each line holds, as "a,b", or is NULL for the net's columns.
 * Any number of threads may use the model at once. */
sculler_model *sculler_open(const char *path, const char *targets, const char *columns, char **error);

/* No other thread may still use the model. NULL is allowed. */
void sculler_close(sculler_model *model);

/* How many numbers each row gets: those of all targets, end to end. */
size_t sculler_width(const sculler_model *model);

/* {"columns": [...], "targets": [...], "sizes": [...]}. It lives as long as the model. */
const char *sculler_metadata(const sculler_model *model);

/* Scores `length` bytes of lines in the net's format, without a header, on the calling thread.
 * Each line ends in LF or CRLF; the last needs no end. A bad line fails the call, and the message names it. */
sculler_scores *sculler_score_lines(const sculler_model *model, const char *text, size_t length, char **error);

/* The same for lines that each hold a JSON object, whose fields are the columns. */
sculler_scores *sculler_score_json(const sculler_model *model, const char *text, size_t length, char **error);

size_t sculler_rows(const sculler_scores *scores);

/* sculler_width numbers for each row. They live as long as `scores`, which may outlive the model. */
const float *sculler_values(const sculler_scores *scores);

/* What looked wrong in these rows, such as unknown ids: a line for each thing, or "". */
const char *sculler_warnings(const sculler_scores *scores);

/* NULL is allowed in both. */
void sculler_free_scores(sculler_scores *scores);
void sculler_free_error(char *error);

#ifdef __cplusplus
}
#endif

#endif

/* Prints the scores of each line of standard input. Two threads share the model and the lines.
 *
 *     make lib
 *     cc examples/score.c -Idist -Ldist -lsculler -pthread -o score
 *     LD_LIBRARY_PATH=dist ./score MODEL [COLUMN,COLUMN,...] < LINES
 */

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sculler.h"

struct half {
    const sculler_model *model;
    const char *text;
    size_t length;
    sculler_scores *scores;
    char *error;
};

static void *score(void *argument) {
    struct half *half = argument;
    half->scores = sculler_score_lines(half->model, half->text, half->length, &half->error);
    return NULL;
}

static void fail(const char *message) {
    fprintf(stderr, "%s\n", message);
    exit(1);
}

int main(int argc, char **argv) {
    static char text[1 << 24];
    if (argc < 2) fail("usage: score MODEL [COLUMN,COLUMN,...] < LINES");
    size_t length = fread(text, 1, sizeof text, stdin);
    if (length == sizeof text) fail("this example reads less than 16 MiB");

    char *error;
    sculler_model *model = sculler_open(argv[1], NULL, argc > 2 ? argv[2] : NULL, &error);
    if (!model) fail(error);

    size_t cut = length / 2;
    while (cut > 0 && text[cut - 1] != '\n') cut--;
    struct half halves[2] = {{model, text, cut, NULL, NULL}, {model, text + cut, length - cut, NULL, NULL}};
    pthread_t thread;
    if (pthread_create(&thread, NULL, score, &halves[1])) fail("cannot start a thread");
    score(&halves[0]);
    pthread_join(thread, NULL);

    size_t width = sculler_width(model);
    for (struct half *half = halves; half < halves + 2; half++) {
        if (!half->scores) fail(half->error);
        if (strlen(sculler_warnings(half->scores))) fprintf(stderr, "%s\n", sculler_warnings(half->scores));
        const float *values = sculler_values(half->scores);
        for (size_t at = 0; at < sculler_rows(half->scores) * width; at++) {
            printf("%.9g%c", values[at], (at + 1) % width ? ',' : '\n');
        }
        sculler_free_scores(half->scores);
    }
    sculler_close(model);
    return 0;
}

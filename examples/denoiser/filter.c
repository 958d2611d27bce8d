/* Denoises raw 32-bit floats, from the standard input to the standard output. The result is one frame late. */

#include "denoiser.h"
#include <stdio.h>
#include <string.h>

int main(int count, char **arguments) {
    static char weights[1 << 20];
    FILE *file = count == 2 ? fopen(arguments[1], "rb") : NULL;
    if (!file) {
        fprintf(stderr, "name a readable file of weights: filter WEIGHTS < NOISY > CLEAN\n");
        return 2;
    }
    size_t length = fread(weights, 1, sizeof weights, file);
    fclose(file);

    char error[512];
    denoiser *stream = denoiser_new(weights, length, error, sizeof error);
    if (!stream) {
        fprintf(stderr, "%s\n", error);
        return 1;
    }
    float frame[DENOISER_FRAME];
    for (size_t samples; (samples = fread(frame, sizeof *frame, DENOISER_FRAME, stdin)) > 0;) {
        memset(frame + samples, 0, (DENOISER_FRAME - samples) * sizeof *frame);
        denoiser_process(stream, frame);
        fwrite(frame, sizeof *frame, samples, stdout);
    }
    denoiser_free(stream);
    return fflush(stdout) != 0 || ferror(stdin) || ferror(stdout);
}

/* A streaming denoiser of 16 kHz sound. One thread at a time may use a stream. */

#ifndef DENOISER_H
#define DENOISER_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#define DENOISER_FRAME 128

typedef struct denoiser denoiser;

/* Makes a stream from the bytes of a safetensors file, which it does not keep. If that fails it gives NULL, and
   writes the reason to `error`, unless that is NULL too. */
denoiser *denoiser_new(const void *weights, size_t length, char *error, size_t capacity);

/* Takes the next frame, and overwrites it with the denoised frame before it. It makes no allocation and no system
   call, and takes no lock. */
void denoiser_process(denoiser *stream, float frame[DENOISER_FRAME]);

/* Forgets the sound so far. */
void denoiser_reset(denoiser *stream);

/* `stream` may be NULL. */
void denoiser_free(denoiser *stream);

#ifdef __cplusplus
}
#endif

#endif

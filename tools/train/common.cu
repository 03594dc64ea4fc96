/* What both sets of kernels start with, after arithmetic.h. Every sum in them has a fixed order and
 * nothing is atomic, so a result never depends on what else the GPU is doing. Loops that gain
 * nothing from unrolling say so, since that shortens the set-up. */

struct alignas(16) quad { /* moved by one instruction */
    float at[4];
};

/* Copies count samples from first on, wrapping around the end. */
static __device__ void copy_batch(float *batch, const float *samples, int sample_count, int inputs,
                                  int first, int count, int thread, int threads) {
    int quads = sample_size(inputs) / 4;
    long long start = (long long)first * quads, end = (long long)sample_count * quads;
#pragma unroll 1
    for (int i = thread; i < count * quads; i += threads)
        ((quad *)batch)[i] = ((const quad *)samples)[start + i - (start + i < end ? 0 : end)];
}

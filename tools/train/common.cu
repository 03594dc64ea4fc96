/* What all the kernels start with, after arithmetic.h and ptx.cu. Every sum in them has a fixed
 * order, so a result never depends on what else the GPU is doing. Loops that gain nothing from
 * unrolling say so, since that shortens the set-up. */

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

/* One step of Adam. It is adam() of arithmetic.h, with the corrections moved into two constants. */
struct adam_step {
    float size, epsilon;

    __device__ adam_step(float rate, position at) {
        float root = fast_sqrt(at.square_weight);
        size = rate * root * fast_reciprocal(at.mean_weight);
        epsilon = 1e-8F * root;
    }

    __device__ void apply(float &weight, float &mean, float &square, float gradient) const {
        mean = 0.9F * mean + 0.1F * gradient;
        square = 0.999F * square + 0.001F * gradient * gradient;
        weight -= size * mean * fast_reciprocal(fast_sqrt(square) + epsilon);
    }

    __device__ void apply(quad &weight, quad &mean, quad &square, quad gradient) const {
        for (int i = 0; i < 4; i++) apply(weight.at[i], mean.at[i], square.at[i], gradient.at[i]);
    }
};

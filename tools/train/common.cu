/* What all the kernels start with, after arithmetic.h and ptx.cu. Every sum in them has a fixed
 * order, so a result never depends on what else the GPU is doing. Loops that gain nothing from
 * unrolling say so, since that shortens the set-up. */

struct alignas(16) quad { /* moved by one instruction */
    float at[4];
};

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

/* ---- The tensor cores multiply halves, which have the 11 bits of TF32, and add in float. ---- */

/* A weight that is too large becomes infinite, so its model counts as diverged. */
static __device__ uint2 pack_weights(quad weights) {
    return {pack_halves(weights.at[0], weights.at[1]), pack_halves(weights.at[2], weights.at[3])};
}

/* In training, values stop at the largest half, so that a model can recover from a spike. In
 * scoring they overflow, so that no loss looks better than it is. */
static __device__ uint2 pack_values(quad values, bool is_training) {
    const float *at = values.at;
    return is_training ? uint2{pack_saturated(at[0], at[1]), pack_saturated(at[2], at[3])}
                       : pack_weights(values);
}

/* Column `i` of two rows' four columns, as a pair of halves. */
static __device__ unsigned column(uint2 a, uint2 b, int i) {
    return __byte_perm(i < 2 ? a.x : a.y, i < 2 ? b.x : b.y, i % 2 ? 0x7632 : 0x5410);
}

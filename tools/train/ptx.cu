/* The instructions that CUDA C has no function for without the toolkit's headers. Only NVRTC can
 * assemble them; the stand-in for a GPU has functions of the same names. */
#ifdef __CUDACC_RTC__

/* d (16x8) += a (16x16) * b (16x8), with halves in a and b. A warp's lanes hold the matrices
 * between them, as the PTX ISA describes under mma.sync. It needs a capability of 8.0. */
static __device__ void mma_halves(float d[4], uint4 a, uint2 b) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
        "{%0,%1,%2,%3};"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
}

static __device__ unsigned pack_halves(float low, float high) {
    unsigned packed;
    asm("{.reg .f16 l, h; cvt.rn.f16.f32 l, %1; cvt.rn.f16.f32 h, %2; mov.b32 %0, {l, h};}"
        : "=r"(packed)
        : "f"(low), "f"(high));
    return packed;
}

/* Stops at the largest half, and keeps NaN. Older cards compile this, but never use halves. */
static __device__ unsigned pack_saturated(float low, float high) {
    unsigned packed = pack_halves(low, high);
#if __CUDA_ARCH__ >= 800
    asm("min.NaN.f16x2 %0, %0, %1; max.NaN.f16x2 %0, %0, %2;"
        : "+r"(packed)
        : "r"(0x7bff7bff), "r"(0xfbfffbff));
#endif
    return packed;
}

static __device__ float2 unpack_halves(unsigned packed) {
    float2 pair;
    asm("{.reg .f16 l, h; mov.b32 {l, h}, %2; cvt.f32.f16 %0, l; cvt.f32.f16 %1, h;}"
        : "=f"(pair.x), "=f"(pair.y)
        : "r"(packed));
    return pair;
}

static __device__ float fast_sqrt(float value) {
    asm("sqrt.approx.ftz.f32 %0, %0;" : "+f"(value));
    return value;
}

static __device__ float fast_reciprocal(float value) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
    return value;
}

static __device__ float fast_exp(float value) {
    value *= 1.44269504F; /* log2(e) */
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(value));
    return value;
}

static __device__ void prefetch_to_l2(const void *address) {
    asm volatile("prefetch.L2 [%0];" : : "l"(address));
}

static __device__ void increment_release(unsigned *counter) {
    asm volatile("red.release.gpu.add.u32 [%0], 1;" : : "l"(counter) : "memory");
}

static __device__ unsigned load_acquire(const unsigned *counter) {
    unsigned value;
    asm volatile("ld.acquire.gpu.u32 %0, [%1];" : "=r"(value) : "l"(counter) : "memory");
    return value;
}
#endif

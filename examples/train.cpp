/* The program that Weft starts from: a parallel loop trains a hundred models on one GPU. Each fits
 * y = weight * x to the same points, with a learning rate of its own. */
#include <cstdio>
#include <vector>
#include <weft.hpp>

static const char source[] = R"(
extern "C" __global__ void descend(float *weight, const float *x, const float *y, int count, float rate) {
    float gradient = 0;
    for (int i = threadIdx.x; i < count; i += 32) gradient += 2 * (*weight * x[i] - y[i]) * x[i];
    for (int gap = 16; gap > 0; gap /= 2) gradient += __shfl_down_sync(~0u, gradient, gap);
    if (threadIdx.x == 0) *weight -= rate * gradient / count;
})";

int main() try {
    constexpr int models = 100, points = 100, steps = 100;
    std::vector<float> xs(points), ys(points), weights(models);
    for (int i = 0; i < points; i++) {
        xs[i] = float(i) / points;
        ys[i] = 3 * xs[i];
    }

    const weft::gpu::kernel descend(source, "descend");
    const weft::gpu::array x(xs), y(ys); /* const, so the models' launches only read them */
    weft::parallel_for(0, models, [&](int64_t model) {
        weft::gpu::array<float> weight(1);
        float rate = float(model + 1) / models;
        for (int step = 0; step < steps; step++) descend({1, 32}, weight, x, y, points, rate);
        weights[model] = weight.download()[0];
    });

    for (int model : {0, 9, 99})
        std::printf("model %d has the weight %.3f\n", model, weights[model]);
} catch (const std::exception &error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
}

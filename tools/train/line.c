/* Lines through the linear job's points. */
#include "tools/train/line.h"

static double x_of(const samples *points, int index) { return sample_at(points, index)[0]; }

static double y_of(const samples *points, int index) { return sample_at(points, index)[padded(1)]; }

line line_of(const model *trained) { return (line){trained->weights[0], trained->weights[1]}; }

line line_least_squares(const samples *points) {
    double mean_x = 0, mean_y = 0, variance = 0, covariance = 0;
    for (int i = 0; i < points->count; i++) {
        mean_x += x_of(points, i) / points->count;
        mean_y += y_of(points, i) / points->count;
    }
    for (int i = 0; i < points->count; i++) {
        double dx = x_of(points, i) - mean_x;
        variance += dx * dx;
        covariance += dx * (y_of(points, i) - mean_y);
    }
    double slope = covariance / variance;
    return (line){slope, mean_y - slope * mean_x};
}

double line_loss(line fit, const samples *points) {
    double sum = 0;
    for (int i = 0; i < points->count; i++)
        sum += pow(fit.slope * x_of(points, i) + fit.intercept - y_of(points, i), 2);
    return sum / points->count;
}

double line_distance(line a, line b) {
    double at_zero = a.intercept - b.intercept;
    return fmax(fabs(at_zero), fabs(at_zero + a.slope - b.slope));
}

/* Alarms on timerfd. */
#include "sched/alarm.h"
#include <errno.h>
#include <sys/timerfd.h>
#include <unistd.h>

static void on_readable(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    weft__alarm *alarm = poll->data;
    uint64_t expirations;
    if (read(alarm->descriptor, &expirations, sizeof expirations) > 0) alarm->ring();
}

int weft__alarm_open(weft__alarm *alarm, uv_loop_t *loop) {
    alarm->descriptor = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    if (alarm->descriptor < 0) return uv_translate_sys_error(errno);
    alarm->poll.data = alarm;
    int error = uv_poll_init(loop, &alarm->poll, alarm->descriptor);
    return error ? error : uv_poll_start(&alarm->poll, UV_READABLE, on_readable);
}

void weft__alarm_close(weft__alarm *alarm) {
    if (alarm->descriptor >= 0) close(alarm->descriptor);
    alarm->descriptor = -1;
}

void weft__alarm_set(weft__alarm *alarm, uint64_t deadline) {
    struct timespec at = {(time_t)(deadline / 1000000000), (long)(deadline % 1000000000)};
    timerfd_settime(alarm->descriptor, TFD_TIMER_ABSTIME, &(struct itimerspec){.it_value = at},
                    NULL);
}

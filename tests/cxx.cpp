#include "cxx.h"
#include <exception>

void throw_number(int number) { throw int{number}; }

int catch_number(void (*fn)(void *), void *arg) {
    try {
        fn(arg);
    } catch (int number) {
        return number;
    }
    return 0;
}

namespace {

bool has_no_exception() { return std::uncaught_exceptions() == 0 && !std::current_exception(); }

class waits_at_exit {
  public:
    waits_at_exit(void (*waiter)(), int *count) : wait(waiter), in_flight(count) {}
    ~waits_at_exit() {
        wait();
        *in_flight = std::uncaught_exceptions();
    }

  private:
    void (*wait)();
    int *in_flight;
};

} // namespace

bool keeps_its_exception(int number, void (*wait)()) {
    bool began_with_none = has_no_exception();
    int caught = 0, in_flight = 0;
    try {
        waits_at_exit guard(wait, &in_flight);
        try {
            throw_number(number);
        } catch (int) {
            wait();
            throw;
        }
    } catch (int thrown) {
        caught = thrown;
    }
    wait();
    return began_with_none && caught == number && in_flight == 1 && has_no_exception();
}

/* Handles, make and the allocator. Each test makes many objects, because a stale word on a stack
 * may keep any one of them alive. */
#include "support.hpp"

constexpr int MANY = 1000;

template <class T> using vector = std::vector<T, weft::allocator<T>>;

struct node : counted {
    using counted::counted;
    weft::handle<node> next;
    vector<node *> neighbours;
};

/* How many of those that a test has made are still alive. */
class census {
  public:
    int operator()() const { return collect() - at_start; }

  private:
    static int collect() {
        weft_gc_collect();
        weft::check(weft_gc_wait_finalizers());
        return counted::alive;
    }
    int at_start = collect();
};

/* A few objects of earlier tests may die meanwhile. */
#define assert_all_alive(alive) assert_true((alive)() > MANY - 20)
#define assert_all_dead(alive) assert_true((alive)() < 20)

TEST(handles_keep_objects_alive_in_malloc_memory) {
    struct padding {
        char bytes[40];
    };
    struct derived : padding, counted {};
    census alive;
    std::vector<weft::handle<counted>> handles(MANY);
    weft::parallel_for(0, MANY, [&](int64_t i) {
        weft::handle<counted> inner = weft::make<derived>(); /* points into the object's middle */
        inner->number = int(i);
        if (i % 2)
            handles[i] = inner;
        else
            handles[i] = std::move(inner);
    });
    handles.reserve(2 * MANY);
    assert_all_alive(alive);
    for (int i = 0; i < MANY; i++) assert_int_equal(handles[i]->number, i);
    handles.clear();
    assert_all_dead(alive);
}

TEST(cycles_of_handles_and_containers_are_collected) {
    census alive;
    for (int i = 0; i < MANY; i++) {
        auto a = weft::make<node>(i), b = weft::make<node>(i);
        a->neighbours.push_back(b.get());
        b->neighbours = vector<node *>{a.get()};
        b->next = std::move(a);
    }
    assert_all_dead(alive);
}

TEST(containers_keep_their_elements_alive_wherever_they_move) {
    using entry = std::pair<const int, node *>;
    using table = std::unordered_map<int, vector<node *>, std::hash<int>, std::equal_to<>,
                                     weft::allocator<std::pair<const int, vector<node *>>>>;
    census alive;
    auto by_number = std::make_unique<table>();
    for (int i = 0; i < MANY; i++) {
        auto holder = weft::make<vector<node *>>(1, weft::make<node>(i).get());
        by_number->emplace(i, std::move(*holder));
    }
    assert_all_alive(alive);
    std::map<int, node *, std::less<>, weft::allocator<entry>> sorted;
    for (auto &[number, nodes] : *by_number) sorted[number] = nodes[0];
    by_number.reset();
    auto copy = sorted;
    sorted.clear();
    assert_all_alive(alive);
    vector<node *> flat;
    for (auto [number, each] : copy) {
        assert_int_equal(each->number, number);
        flat.push_back(each);
    }
    copy.clear();
    assert_all_alive(alive);
    flat.clear(); /* which keeps its buffer */
    assert_all_dead(alive);
}

TEST(a_shared_ptr_may_use_the_allocator) {
    census alive;
    std::vector<std::shared_ptr<counted *>> shared(MANY);
    for (auto &each : shared)
        each = std::allocate_shared<counted *>(weft::allocator<counted *>(),
                                               weft::make<counted>().get());
    assert_all_alive(alive);
    shared.clear();
    assert_all_dead(alive);
}

TEST(moving_a_handle_attaches_the_thread) {
    vector<weft::handle<counted>> handles{weft::make<counted>(), nullptr};
    bool is_attached = false;
    std::thread([&] {
        std::swap(handles[0], handles[1]);
#ifdef __GLIBC__
        is_attached = weft_running_task;
#else /* it fails on a thread that is not attached */
        is_attached = weft_thread_detach() == 0;
#endif
    }).join();
    assert_true(is_attached);
}

TEST(captures_results_and_messages_are_roots) {
    struct wide {
        counted *object;
        long more;
    };
    census alive;
    weft::channel<wide> messages(MANY);
    std::vector<weft::task<counted *>> results;
    std::vector<weft::cfunction<int()>> callbacks;
    weft::channel<int> gate;
    weft::group group;
    std::atomic<int> sum{0};
    for (int i = 0; i < MANY / 4; i++) {
        auto fresh = [] { return weft::make<counted>(1).get(); };
        messages.send({fresh(), 0});
        results.push_back(weft::spawn(fresh));
        callbacks.emplace_back([object = fresh()] { return object->number; });
        group.spawn([&, object = fresh()] { gate.receive(), sum += object->number; });
    }
    auto roots = weft::reduce(
        0, MANY, static_cast<counted *>(nullptr),
        [](int64_t i) {
            return i % 100 == 99 ? weft_gc_collect() : void(), weft::make<counted>(1).get();
        },
        [](counted *a, counted *b) { return a ? (a->number += b->number, a) : b; });
    assert_int_equal(roots->number, MANY);
    assert_all_alive(alive);
    gate.close();
    group.wait();
    for (int i = 0; i < MANY / 4; i++)
        sum += messages.receive()->object->number + results[i].get()->number + callbacks[i]();
    assert_int_equal(sum, MANY);
}

TEST(objects_are_aligned_and_a_failed_constructor_is_not_undone) {
    struct alignas(256) aligned {
        int a, b;
    };
    auto object = weft::make<aligned>(1, 2);
    vector<aligned> several(3);
    assert_int_equal(uintptr_t(object.get()) % 256 + uintptr_t(several.data()) % 256, 0);
    assert_int_equal(
        weft::spawn([copy = *object] { return uintptr_t(&copy) % 256 + copy.b; }).get(), 2);

    struct failing : counted {
        failing() { throw mishap{5}; }
    };
    census alive;
    for (int i = 0; i < MANY; i++) assert_throws(5, weft::make<failing>());
    assert_in_range(alive() + 20, 0, 20);
    assert_throws(WEFT_ENOMEM, vector<char>(size_t(1) << 60));
}

int main() {
    const CMUnitTest tests[] = {
        cmocka_unit_test(handles_keep_objects_alive_in_malloc_memory),
        cmocka_unit_test(cycles_of_handles_and_containers_are_collected),
        cmocka_unit_test(containers_keep_their_elements_alive_wherever_they_move),
        cmocka_unit_test(a_shared_ptr_may_use_the_allocator),
        cmocka_unit_test(moving_a_handle_attaches_the_thread),
        cmocka_unit_test(captures_results_and_messages_are_roots),
        cmocka_unit_test(objects_are_aligned_and_a_failed_constructor_is_not_undone),
    };
    return weft_configure("gc_poison", "on") || run_at_each_thread_count(tests);
}

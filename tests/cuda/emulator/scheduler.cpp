// Runs a kernel's blocks. Each thread is a fiber, which hands over to the next lane at a barrier or a warp operation.
// A warp runs until it reaches a barrier or ends, and then the next warp has its turn.
#include <sched.h>
#include <semaphore.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csetjmp>
#include <cstdio>
#include <thread>
#include <utility>

#include "emulator.h"
#include "fiber.h"

namespace emulator {
namespace {

// The odd size spreads the stacks' tops over the cache's sets.
constexpr Size STACK_BYTES = 128 * 1024 + 9 * 64;

// Where a thread waits: at a barrier's line, at END, or at the address of a warp operation.
using Stop = std::uintptr_t;
constexpr Stop END = 0, FIRST_OPERATION = 1 << 24;

struct Launch {
    const std::string* name;
    const Kernel* kernel;
    void* const* parameters;
    unsigned blocks, threads;
} launch;

// What one core needs to run blocks.
struct Core {
    Fiber scheduler, fibers[MAX_THREADS];
    unsigned block, thread;
    // Where the running warp's first lane has stopped.
    Stop stop;
    // Whether the running warp's first lane has come this far without stopping.
    bool is_straight;
    const char* stack;
    std::jmp_buf* probe = nullptr;
    alignas(64) char stacks[MAX_THREADS][STACK_BYTES];
};

__attribute__((tls_model("initial-exec"))) thread_local Core* core;

[[noreturn]] void diverge(Stop first, Stop second) {
    fault(std::max(first, second) >= FIRST_OPERATION ? "divergent warp operation" : "divergent barrier");
}

// Gives whether this is the warp's last lane.
inline bool arrive(Stop stop) {
    if (is_probing()) [[unlikely]] end_probe();
    const unsigned lane = core->thread % WARP;
    if (lane == 0) {
        core->stop = stop;
        core->is_straight = false;
    } else if (core->stop != stop) [[unlikely]] {
        diverge(core->stop, stop);
    }
    return lane == WARP - 1;
}

inline void hand_over(Fiber& from, unsigned thread) {
    core->thread = thread;
    core->stack = core->stacks[thread];
    from.switch_to(core->fibers[thread]);
}

void wait_for_block(Stop stop) {
    Fiber& fiber = core->fibers[core->thread];
    arrive(stop) ? fiber.switch_to(core->scheduler) : hand_over(fiber, core->thread + 1);
}

void run_thread() {
    launch.kernel->run(launch.parameters);
    // The manual does not say that a block's shared memory outlives its copies.
    if (mode != Mode::quick && has_copies_in_flight()) fault("a thread ends with a copy in flight");
}

void fiber_main() {
    for (;;) {
        const unsigned first = core->thread;
        run_thread();
        if (!core->is_straight) {
            wait_for_block(END);
            continue;
        }
        // No other lane may stop either, so they all run as plain calls.
        core->stop = END;
        while (++core->thread < first + WARP) run_thread();
        core->fibers[first].switch_to(core->scheduler);
    }
}

Core* new_core() {
    Core* const created = new Core;
    for (unsigned thread = 0; thread < MAX_THREADS; thread++) created->fibers[thread].prepare(created->stacks[thread], STACK_BYTES, fiber_main);
    return created;
}

// The threads that share a launch's blocks with the one that waits for it. They last as long as the process.
class Pool {
    sem_t started, finished;
    std::atomic<Size> next_block;
    const unsigned cores = core_count();

    static void wait(sem_t& semaphore) {
        while (sem_wait(&semaphore) != 0) continue;
    }

    void take_blocks() {
        const Size run = launch.blocks / (16 * cores) + 1;
        for (Size first; (first = next_block.fetch_add(run)) < launch.blocks;) {
            for (Size block = first; block < std::min<Size>(first + run, launch.blocks); block++) run_block(block);
        }
    }

  public:
    Pool() {
        sem_init(&started, 0, 0);
        sem_init(&finished, 0, 0);
        for (unsigned helper = 1; helper < cores; helper++) {
            std::thread([this] {
                for (core = new_core();; sem_post(&finished)) {
                    wait(started);
                    take_blocks();
                }
            }).detach();
        }
    }

    void run_blocks() {
        const unsigned helpers = std::min(cores, launch.blocks) - 1;
        next_block = 0;
        for (unsigned helper = 0; helper < helpers; helper++) sem_post(&started);
        take_blocks();
        for (unsigned helper = 0; helper < helpers; helper++) wait(finished);
    }
};

bool is_set(const char* variable) {
    const char* value = std::getenv(variable);
    return value && *value && *value != '0';
}

}  // namespace

const Mode mode = std::getenv("EMULATOR_COUNTS") ? Mode::counted : is_set("EMULATOR_QUICK") ? Mode::quick : Mode::checked;

unsigned core_count() {
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

void fault(const char* what) { fault(std::string(what)); }

void fault(const std::string& what) {
    const std::string place = core ? " in " + *launch.name + ", block " + std::to_string(core->block) + ", thread " + std::to_string(core->thread) : "";
    std::fprintf(stderr, "CUDA emulator: %s%s\n", what.c_str(), place.c_str());
    _exit(70);
}

// The driver's lock lets only one launch run at a time.
void run(const std::string& name, const Kernel& kernel, void* const* parameters, unsigned blocks, unsigned threads) {
    if (threads > MAX_THREADS || threads % WARP != 0) fault("a block size that is not modelled");
    static Core* const callers_core = new_core();
    launch = {&name, &kernel, parameters, blocks, threads};
    core = callers_core;
    if (mode == Mode::quick) {
        static Pool* const pool = new Pool;
        pool->run_blocks();
    } else if (mode == Mode::counted) {
        counter::count_launch(name, kernel, blocks);
    } else {
        for (unsigned block = 0; block < blocks; block++) run_block(block);
        checker::end_launch();
    }
    core = nullptr;
}

void run_block(unsigned block) {
    const bool is_checked = mode == Mode::checked;
    core->block = block;
    if (is_checked) checker::start_block();
    for (bool is_starting = true;; is_starting = false) {
        Stop stop = END;
        for (unsigned first = 0; first < launch.threads; first += WARP) {
            if (is_checked) checker::start_warp();
            core->is_straight = is_starting;
            hand_over(core->scheduler, first);
            core->thread = first;
            if (mode == Mode::counted) counter::end_turn();
            if (first > 0 && core->stop != stop) diverge(stop, core->stop);
            stop = core->stop;
        }
        if (stop == END) return;
        if (is_checked) checker::open_barrier();
    }
}

// The threads run on the caller's stack, from which `end_probe` unwinds them.
bool is_live(unsigned block) {
    std::jmp_buf probe;
    if (setjmp(probe)) return true;
    core->probe = &probe;
    core->block = block;
    core->stack = static_cast<char*>(__builtin_frame_address(0)) - STACK_BYTES;
    for (core->thread = 0; core->thread < launch.threads; core->thread++) run_thread();
    core->probe = nullptr;
    return false;
}

bool is_probing() { return core->probe; }
void end_probe() { std::longjmp(*std::exchange(core->probe, nullptr), 1); }

bool is_on_a_stack(std::uintptr_t address) { return address - reinterpret_cast<std::uintptr_t>(core->stack) < STACK_BYTES; }
unsigned thread_number() { return core->thread; }
unsigned block_number() { return core->block; }
void barrier(int line) { wait_for_block(line); }

void meet_warp(void (*complete)()) {
    const unsigned thread = core->thread;
    const bool is_last = arrive(reinterpret_cast<Stop>(complete));
    if (is_last) complete();
    if (is_last && mode == Mode::counted) counter::meet_warp();
    hand_over(core->fibers[thread], is_last ? thread + 1 - WARP : thread + 1);
}

}  // namespace emulator

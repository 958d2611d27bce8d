// What the parts of the emulator ask of each other.
#pragma once
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>

#include "kernel_api.h"

namespace emulator {

constexpr unsigned WARP = 32, MAX_THREADS = 256;

[[noreturn]] void fault(const std::string& what);

// Kernels have each access checked, unless EMULATOR_QUICK or EMULATOR_COUNTS is set.
enum class Mode { checked, quick, counted };
extern const Mode mode;

// The compiler. The kernels of an image from the stand-in NVRTC, by their names. They stay loaded.
std::map<std::string, const Kernel*> compile(const char* image);
// The saved source of the last program that had this kernel.
std::filesystem::path program_of(const Kernel& kernel);

// The scheduler.
void run(const std::string& name, const Kernel& kernel, void* const* parameters, unsigned blocks, unsigned threads);
void run_block(unsigned block);
// Probes a block: runs its threads until one stops or `end_probe` is called, and gives false if they all return first.
bool is_live(unsigned block);
bool is_probing();
[[noreturn]] void end_probe();
unsigned core_count();
bool is_on_a_stack(std::uintptr_t address);
// Waits until the whole warp has come with the same `complete`, which then runs once.
void meet_warp(void (*complete)());

// The instructions.
bool has_copies_in_flight();

// How a kernel touches memory. A copy's target is being written from its start until it lands.
enum class Touch { read, write, read_only, read_matrix_row, start_copy, land_copy };
// A place in a kernel's code.
using Site = std::uintptr_t;
#define CALLER reinterpret_cast<emulator::Site>(__builtin_return_address(0))

// The hooks. This shows an access to the checker or the counter, as the mode has it.
void observe(const void* address, Size bytes, Touch touch, Site site);

// The checker. The scheduler tells it when a block starts, a barrier opens, a warp's turn starts and a warp has met.
namespace checker {
void start_block();
void open_barrier();
void start_warp();
void sync_warp();
void end_launch();
void declare(const void* start, Size bytes, Size element_bytes, Access access);
void touch(std::uintptr_t address, Size bytes, Touch touch);
// This does the same for a plain read or write, and is worth inlining.
void touch_quickly(std::uintptr_t address, Size bytes, Touch touch);
}  // namespace checker

enum class Arithmetic { f32, tf32, bf16 };

// The counter. The scheduler hands it each launch, and tells it when a warp has met and when a warp's turn ends.
namespace counter {
void count_launch(const std::string& name, const Kernel& kernel, unsigned blocks);
void meet_warp();
void end_turn();
void declare(const void* start, Size bytes, Access access);
void touch(std::uintptr_t address, Size bytes, Touch touch, Site site);
void count_mma(Arithmetic arithmetic, Size multiply_adds);
}  // namespace counter

// The driver. How many bytes from `address` on belong to one live allocation that kernels can reach.
Size bytes_left(std::uintptr_t address);
// For the stand-in NCCL. The ordinal of the current context's GPU, and a place in a stream's order.
int current_gpu();
void enqueue(void* stream, std::function<void()> work);
// A stalled stream runs nothing, like one whose exchange has lost its peers.
void set_stalled(void* stream, bool is_stalled);

}  // namespace emulator

// What the parts of the emulator ask of each other.
#pragma once
#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "kernel_api.h"

namespace emulator {

constexpr unsigned WARP = 32, MAX_THREADS = 256;

[[noreturn]] void fault(const std::string& what);

// Kernels have each access checked, unless EMULATOR_QUICK is set.
enum class Mode { checked, quick };
extern const Mode mode;

// The compiler. The kernels of an image from the stand-in NVRTC, by their names. They stay loaded.
std::map<std::string, const Kernel*> compile(const char* image);

// The scheduler.
void run(const std::string& name, const Kernel& kernel, void* const* parameters, unsigned blocks, unsigned threads);
unsigned core_count();
bool is_on_a_stack(std::uintptr_t address);
// Waits until the whole warp has come with the same `complete`, which then runs once.
void meet_warp(void (*complete)());

// The instructions.
bool has_copies_in_flight();

// How a kernel touches memory. A copy's target is being written from its start until it lands.
enum class Touch { read, write, read_only, read_matrix_row, start_copy, land_copy };

// The checker. The scheduler tells it when a block starts, a barrier opens, a warp's turn starts and a warp has met.
namespace checker {
void start_block();
void open_barrier();
void start_warp();
void sync_warp();
void end_launch();
void touch(const void* address, Size bytes, Touch touch);
}  // namespace checker

// The driver. How many bytes from `address` on belong to one live allocation that kernels can reach.
Size bytes_left(std::uintptr_t address);
// For the stand-in NCCL. The ordinal of the current context's GPU, and a place in a stream's order.
int current_gpu();
void enqueue(void* stream, std::function<void()> work);
// A stalled stream runs nothing, like one whose exchange has lost its peers.
void set_stalled(void* stream, bool is_stalled);

}  // namespace emulator
